#!/usr/bin/env bash
# Conformance and accuracy against the real files and measured runs in ../shared, which is not part of the project.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

if [[ ! -d ../shared/runs ]]; then
    echo "Skipped: ../shared is not present."
    exit 0
fi
command -v python3 >/dev/null || need_packages python3
use_scratch
start_service

python3 -B ../shared/tools/conform.py "$SERVICE_URL"
python3 -B ../shared/tools/score.py "$SERVICE_URL" | tee "$SCRATCH/score"
awk '
    function require(holds, what) { if (!holds) { print "Missed: " what; missed = 1 } }
    /^mean of sources/ {
        scored = 1
        require($4 <= 5, "time error of 5%"); require($5 <= 5.5, "memory error of 5.5%")
        require($6 == 0, "no false fit"); require($7 <= 1, "false OOM of 1%"); require($8 <= 10, "regret of 10%")
        next
    }
    NR > 1 { require($2 <= 9, "time error of 9% on " $1); require($NF == 0, "no refused run in " $1) }
    $1 == "simumax" { require($4 <= 1.5, "memory error of 1.5% on simumax") }
    END { exit missed || !scored }' "$SCRATCH/score"
