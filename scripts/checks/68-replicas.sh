#!/usr/bin/env bash
# Two stateless replicas behind deploy/nginx: they agree on a calibrated plan, and killing one fails no request.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
source scripts/daemons.sh
need_daemon_packages nginx-light python3
use_scratch

# The calibration comes from a service with a database, which is gone before the replicas start.
start_service --workers 2
calibration=$SERVICE_URL/v1/calibrations/prod
curl -fsS -o /dev/null -X PUT "$calibration" --data '{"device": "h100-sxm-80gb", "devices_per_node": 8}'
jq -n '[range(10; 31) | pow(2; .) | {collective: "all_gather", bytes: ., ranks: 8, nodes: 1, time_s: (3e-5 + . / 2e10)}]' |
    curl -fsS -o /dev/null "$calibration/traces" --data-binary @-
curl -fsS -o /dev/null -X POST "$calibration/fit"
mkdir "$SCRATCH/calibrations"
curl -fsS "$calibration/export" >"$SCRATCH/calibrations/prod.json"
kill "$SERVICE_PID"

token='replica-check-token-0123456789'
echo "plan $token" >"$SCRATCH/tokens"
replica=(--token-file "$SCRATCH/tokens" --calibration-dir "$SCRATCH/calibrations")
start_service "${replica[@]}" --workers 1
doomed_url=$SERVICE_URL doomed_pid=$SERVICE_PID
start_service "${replica[@]}" --workers 3
front=127.0.0.1:$(free_port)
start_nginx "$(sed "s/127.0.0.1:8080;/$front;/; s/127.0.0.1:8081 /${doomed_url#*//} /; s/127.0.0.1:8082 /${SERVICE_URL#*//} /" \
    deploy/nginx/meshplan.conf)"

call() { curl -fsS -H "Authorization: Bearer $token" "$@"; }

# plan URL BATCH
plan() {
    call "$1/v1/plans?wait=120" --data-binary "{\"model\": \"llama-3.1-8b\", \"search\": {\"top\": 3, \"cp\": 1, \"vpp\": 1},
        \"cluster\": {\"device\": \"h100-sxm-80gb\", \"devices\": 16, \"calibration\": \"prod\"},
        \"training\": {\"seq_len\": 4096, \"global_batch\": $2}}"
}
essence() { jq -ec 'select(.calibration.name == "prod" and .candidates[0].fits) | {id, calibration, candidates}'; }

first=$(plan "$doomed_url" 16 | essence)
for _ in 1 2; do
    call -o /dev/null "http://$front/v1/plans/$(jq -r .id <<<"$first")"
done
[[ $(plan "$SERVICE_URL" 16 | essence) == "$first" ]] || { echo "The replicas disagree." >&2 && exit 1; }

# Each client asks for four plans over and over, until it has been round three times after the kill.
client() {
    local rounds_left=3 batch
    while ((rounds_left > 0)); do
        [[ ! -e $SCRATCH/killed ]] || rounds_left=$((rounds_left - 1))
        for batch in 1 2 3 4; do
            plan "http://$front" $((16 * ($1 * 4 + batch))) >>"$SCRATCH/replies.$1"
        done
    done
}
clients=()
for number in 1 2 3 4; do
    client "$number" &
    clients+=($!)
done
STARTED_PIDS+=("${clients[@]}")
doomed_is_serving() {
    call "$doomed_url/metrics" | awk '/^meshplan_plan_requests_total/ { sum += $2 } END { exit sum < 12 }'
}
eventually doomed_is_serving
kill -KILL "$doomed_pid"
wait "$doomed_pid" 2>/dev/null || true
touch "$SCRATCH/killed"
for pid in "${clients[@]}"; do
    wait "$pid" || { echo "A request failed." >&2 && exit 1; }
done
distinct=$(cat "$SCRATCH"/replies.* | essence | sort -u | wc -l)
((distinct == 16)) || { echo "16 specs gave $distinct different plans." >&2 && exit 1; }
echo "$(cat "$SCRATCH"/replies.* | jq -s length) requests through nginx, and none failed."
