#!/usr/bin/env bash
# Drives the dashboard in Chromium against the real service. SCREENSHOTS=FOLDER keeps a picture of every view.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
[[ -n ${CHROMIUM:-} ]] || command -v chromium >/dev/null || need_packages chromium fonts-dejavu-core
need_node_modules

CHROMIUM=${CHROMIUM:-$(command -v chromium)} MESHPLAN_PROGRAM=$PROGRAM \
    node --test --test-concurrency=1 --test-reporter=spec tests/dashboard/*.test.js
