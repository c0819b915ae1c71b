#!/usr/bin/env bash
# ESLint and tsc on all JavaScript, and Prettier on the dashboard and its tests (`npm run format` mends that).
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
need_node_modules
PATH=$PWD/node_modules/.bin:$PATH

status=0
eslint --max-warnings 0 . || status=1
tsc -p tsconfig.json || status=1
tsc -p tests/tsconfig.json || status=1
prettier --check --log-level warn src/dashboard tests/dashboard eslint.config.js || status=1
exit "$status"
