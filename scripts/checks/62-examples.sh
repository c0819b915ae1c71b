#!/usr/bin/env bash
# Runs the blocks of docs/schedulers.md that are marked sh or python, as they are written, in order and in one folder.
# Blocks that need a cluster are marked console.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
need_packages python3
use_scratch
start_service --workers 2

mkdir "$SCRATCH/examples"
awk -v folder="$SCRATCH/examples" '
    /^```(sh|python)$/ { file = sprintf("%s/line-%04d.%s", folder, NR, substr($0, 4)); next }
    /^```/ { file = "" }
    file { print > file }' docs/schedulers.md
cd "$SCRATCH/examples"
export MESHPLAN_URL=$SERVICE_URL PATH=${PROGRAM%/*}:$PATH
examples=(line-*)
[[ ${examples[*]} == *.sh* && ${examples[*]} == *.python* ]]
for example in "${examples[@]}"; do
    runner=(bash -euo pipefail)
    [[ $example == *.sh ]] || runner=(python3)
    # jq prints null for a field that is not there.
    if ! "${runner[@]}" "$example" >output 2>&1 || grep -qw null output; then
        echo "The example at $example of docs/schedulers.md failed:" >&2
        cat output >&2
        exit 1
    fi
done
echo "${#examples[@]} examples ran."
