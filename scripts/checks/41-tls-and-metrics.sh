#!/usr/bin/env bash
# Serves https with tokens, plans through it from curl and Python, has promtool check the metrics, and renews its key.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/daemons.sh
source scripts/daemons.sh
need_packages curl openssl python3
need_daemon_packages prometheus
use_scratch

fail() {
    echo "$1" >&2
    exit 1
}

for name in ours other; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=meshplan \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$SCRATCH/$name.key" -out "$SCRATCH/$name.pem" 2>/dev/null
done
if "$PROGRAM" serve --listen 127.0.0.1:0 --db :memory: --tls-cert "$SCRATCH/ours.pem" --tls-key "$SCRATCH/other.key" \
    2>"$SCRATCH/refusal" || ! grep -q 'cannot start TLS' "$SCRATCH/refusal"; then
    fail "A key that is not the certificate's was not refused."
fi

echo 'plan check-token' >"$SCRATCH/tokens"
start_service --tls-cert "$SCRATCH/ours.pem" --tls-key "$SCRATCH/ours.key" --token-file "$SCRATCH/tokens"
[[ $SERVICE_URL == https://* ]] || fail "The service does not say that it serves https."
call() {
    curl -fsS --noproxy '*' --cacert "$SCRATCH/ours.pem" -H 'Authorization: Bearer check-token' "$@"
}
call "$SERVICE_URL/v1/plans?wait=300" -o "$SCRATCH/plan" -d '{"model": "llama-3.1-8b",
    "cluster": {"device": "h100-sxm-80gb", "devices": 8}, "training": {"seq_len": 2048, "global_batch": 8}}'
grep -q '"status":"done"' "$SCRATCH/plan" || fail "No plan came over https."
"$PROGRAM" health --server "$SERVICE_URL" --ca-file "$SCRATCH/ours.pem"
! "$PROGRAM" health --server "$SERVICE_URL" --ca-file "$SCRATCH/other.pem" 2>/dev/null ||
    fail "The client trusted a certificate that it was not given."
! call "${SERVICE_URL/https/http}/healthz" 2>/dev/null || fail "The https port answered plain HTTP."

python3 - "${SERVICE_URL##*:}" "$SCRATCH/ours.pem" <<'PYTHON'
import http.client, ssl, sys

client = http.client.HTTPSConnection("127.0.0.1", int(sys.argv[1]), context=ssl.create_default_context(cafile=sys.argv[2]))
client.request("POST", "/v1/plans", b" " * 50_000_000, {"Authorization": "Bearer check-token"})
assert client.getresponse().status == 413
PYTHON

call "$SERVICE_URL/metrics" | promtool check metrics

serves() { "$PROGRAM" health --server "$SERVICE_URL" --ca-file "$SCRATCH/$1.pem" >/dev/null 2>&1; }
logged() { grep -qs "$1" "$SCRATCH"/*/log; }
cp "$SCRATCH/ours.pem" "$SCRATCH/first.pem"
cp "$SCRATCH/other.pem" "$SCRATCH/ours.pem"
kill -HUP "$SERVICE_PID"
eventually logged 'not reloaded.*TLS files'
serves first || fail "A certificate without its key replaced the one that worked."
cp "$SCRATCH/other.key" "$SCRATCH/ours.key"
kill -HUP "$SERVICE_PID"
eventually serves other
! serves first || fail "The old certificate is still served after its renewal."
echo "TLS and metrics pass."
