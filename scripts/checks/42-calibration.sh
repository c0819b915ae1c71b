#!/usr/bin/env bash
# Calibration against the real logs and measured runs in ../shared, which is not part of the project.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

if [[ ! -d ../shared/runs ]]; then
    echo "Skipped: ../shared is not present."
    exit 0
fi
command -v python3 >/dev/null || need_packages python3
use_scratch
ninja --quiet -C "$BUILD_DIR" tests/test_fit_published
"$BUILD_DIR/tests/test_fit_published"

# shellcheck disable=SC2119 # no flags
start_service
python3 -B ../shared/tools/score.py "$SERVICE_URL" --calibrate | tee "$SCRATCH/score"
awk '
    NR > 1 && $2 != "-" && !/^mean of sources/ {
        scored++
        if ($4 > $2 + 1) { print "Calibration made " $1 " more than a point worse."; missed = 1 }
    }
    END { exit missed || !scored }' "$SCRATCH/score"
