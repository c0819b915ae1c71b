#!/usr/bin/env bash
# The unit and API tests, optimised.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

meson test -C "$BUILD_DIR" --print-errorlogs | grep -v '^\[[0-9]*/[0-9]*\]'
awk '/^[0-9]+%: Checks:/ { all += $3; bad += $5 + $7 } END { print all - bad " passed, " bad " failed" }' \
    "$BUILD_DIR/meson-logs/testlog.txt"
