# shellcheck shell=bash
# For checks that run another project's daemon themselves, on loopback. Source it after lib.sh.

# As need_packages, but the services that the packages bring are neither started nor enabled.
need_daemon_packages() {
    local policy=/usr/sbin/policy-rc.d package unit missing=() as_root=() own_policy=false status=0
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    command -v dpkg-query >/dev/null || { need_packages "$@" && return; }
    ((EUID == 0)) || as_root=(sudo)
    if [[ ! -e $policy ]]; then
        own_policy=true
        printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy"
    fi
    local enabled_before
    enabled_before=$(ls /etc/systemd/system/multi-user.target.wants 2>/dev/null || true)
    need_packages "${missing[@]}" || status=$?
    ! "$own_policy" || "${as_root[@]}" rm "$policy"
    for unit in /etc/systemd/system/multi-user.target.wants/*; do
        [[ ! -L $unit ]] || grep -qxF "${unit##*/}" <<<"$enabled_before" || "${as_root[@]}" rm "$unit"
    done
    return "$status"
}

# Prints a loopback port that the system has just offered, for a daemon that cannot pick one itself.
free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# eventually COMMAND...: retries it for up to a minute.
eventually() {
    local deadline_s=$((SECONDS + 60))
    until "$@"; do
        if ((SECONDS > deadline_s)); then
            echo "Gave up waiting for: $*" >&2
            return 1
        fi
        sleep 0.1
    done
}

# start_nginx DIRECTIVES: runs nginx with these in its http block, and sets NGINX_PID.
start_nginx() {
    local folder kind
    folder=$(mktemp -d -p "$SCRATCH")
    chmod 755 "$SCRATCH" "$folder"
    {
        echo "daemon off; pid $folder/pid; worker_processes ${NGINX_WORKERS:-1}; events { worker_connections 1000; }"
        echo "http { access_log off;"
        for kind in client_body proxy fastcgi uwsgi scgi; do
            echo "${kind}_temp_path $folder/$kind;"
        done
        echo "$1 }"
    } >"$folder/nginx.conf"
    PATH=$PATH:/usr/sbin nginx -e "$folder/error.log" -c "$folder/nginx.conf" &
    NGINX_PID=$!
    STARTED_PIDS+=("$NGINX_PID")
    eventually test -s "$folder/pid"
}
