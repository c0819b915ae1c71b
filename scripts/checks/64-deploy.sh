#!/usr/bin/env bash
# The files in deploy/, by their own tools and against what the program really takes and exports.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
source scripts/daemons.sh
need_daemon_packages prometheus systemd python3-yaml
use_scratch

sed "s|/usr/local/bin/meshplan|$PROGRAM|; s|/bin/kill|/bin/true|" deploy/systemd/meshplan.service >"$SCRATCH/meshplan.service"
systemd-analyze verify --recursive-errors=no "$SCRATCH/meshplan.service"
systemd-analyze security --offline=true --threshold=15 "$SCRATCH/meshplan.service" | tail -n 1
mkdir "$SCRATCH/etc"
systemd-sysusers --dry-run --root "$SCRATCH" "$PWD/deploy/systemd/meshplan.sysusers" 2>/dev/null

promtool test rules deploy/prometheus/alerts.test.yml
# shellcheck disable=SC2016 # Grafana's own variable
jq '{groups: [{name: "panels", rules: [.panels[].targets[].expr | sub("\\$__rate_interval"; "1m"; "g")] |
    to_entries | map({record: "panel:\(.key)", expr: .value})}]}' deploy/grafana/meshplan.json >"$SCRATCH/panels.json"
promtool check rules "$SCRATCH/panels.json"

/usr/bin/python3 - deploy/kubernetes/*/meshplan.yaml <<'EOF'
import sys, yaml
for path in sys.argv[1:]:
    service, workload = list(yaml.safe_load_all(open(path)))[:2]
    template = workload["spec"]["template"]
    assert service["spec"]["selector"] == workload["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    volumes = {volume["name"] for volume in template["spec"]["volumes"]}
    volumes |= {claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])}
    assert {mount["name"] for mount in template["spec"]["containers"][0]["volumeMounts"]} == volumes, path
EOF

status=0
"$PROGRAM" serve --help >"$SCRATCH/help"
mapfile -t variables < <(grep -rohE 'MESHPLAN_[A-Z_]+' Dockerfile deploy/systemd deploy/kubernetes | sort -u)
for variable in "${variables[@]}"; do
    flag=--$(tr 'A-Z_' 'a-z-' <<<"${variable#MESHPLAN_}")
    grep -qw -e "$flag" "$SCRATCH/help" || { echo "$variable is no setting of serve." >&2 && status=1; }
done

start_service --workers 2
curl -fsS "$SERVICE_URL/healthz" >/dev/null
curl -fsS "$SERVICE_URL/metrics" >"$SCRATCH/metrics"
mapfile -t metrics < <(grep -ohE '\b(meshplan|process)_[a-z_]+' deploy/prometheus/alerts.yml deploy/grafana/*.json \
    docs/operations.md | sort -u)
for metric in "${metrics[@]}"; do
    grep -qE "^(# TYPE )?${metric}[ {]" "$SCRATCH/metrics" || { echo "$metric is not exported." >&2 && status=1; }
done
exit "$status"
