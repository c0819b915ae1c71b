#!/usr/bin/env bash
# The unit and API tests again, under ASan and UBSan.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

configure build-asan -Dwerror=true -Doptimization=1 -Ddebug=true -Db_sanitize=address,undefined -Db_lundef=false \
    -Dc_args='-fno-sanitize-recover=all -fsanitize=float-cast-overflow -g1'
meson test -C build-asan --print-errorlogs | grep -v '^\[[0-9]*/[0-9]*\]'
