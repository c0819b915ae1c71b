#!/usr/bin/env bash
# Lints the OpenAPI document, and validates real requests and replies of every operation against it.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
need_node_modules
use_scratch

status=0
"$PROGRAM" openapi >"$SCRATCH/openapi.json"
REDOCLY_TELEMETRY=off REDOCLY_SUPPRESS_UPDATE_NOTICE=true \
    node_modules/.bin/redocly lint --config tests/openapi/redocly.yaml --format stylish "$SCRATCH/openapi.json" || status=1
start_service --log-level warning
node tests/openapi/check_replies.js "$SERVICE_URL" || status=1
exit "$status"
