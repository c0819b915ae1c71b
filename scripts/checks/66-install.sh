#!/usr/bin/env bash
# The archive of `meson dist` builds and installs a program that works with no source tree around.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
need_packages git
use_scratch

# meson archives a commit, so this makes one of the files as they are now.
mkdir "$SCRATCH/checkout"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$SCRATCH/checkout"
cd "$SCRATCH/checkout"
git init -q
git add -A
git -c user.name=check -c user.email=check@localhost -c commit.gpgsign=false commit -qm check
meson setup build >/dev/null
meson dist -C build --no-tests --formats gztar >/dev/null

mkdir "$SCRATCH/unpacked"
cd "$SCRATCH/unpacked"
tar -xf "$SCRATCH"/checkout/build/meson-dist/meshplan-*.tar.gz --strip-components 1
meson setup build --buildtype plain --prefix "$SCRATCH/prefix" >/dev/null
meson install -C build >"$SCRATCH/install.log" || { tail -n 40 "$SCRATCH/install.log" >&2 && exit 1; }
cd "$SCRATCH"
rm -rf checkout unpacked

PROGRAM=$SCRATCH/prefix/bin/meshplan
spec='{"model": "llama-3.1-8b", "cluster": {"device": "h100-sxm-80gb", "devices": 8},
    "training": {"seq_len": 4096, "global_batch": 64}, "search": {"top": 1}}'
"$PROGRAM" plan - --json <<<"$spec" | jq -e '.candidates[0].fits' >/dev/null
start_service --workers 2
curl -fsS "$SERVICE_URL/v1/plans?wait=60" --data-binary "$spec" | jq -e '.candidates[0].fits' >/dev/null
curl -fsS "$SERVICE_URL/openapi.json" | jq -e '.paths["/v1/plans"]' >/dev/null
[[ $(curl -fsS "$SERVICE_URL/") == *'<html'* ]]
echo "The installed program plans, and serves the API and the dashboard."
