#!/usr/bin/env bash
# A module includes only lower levels, and a pure one no library or I/O: see docs/architecture.md.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

declare -A levels=([base]=0 [domain]=1 [numeric]=1 [pool]=1 [schedule]=2 [ingest]=2 [store]=2 [cost]=3 [search]=4 [fit]=4
    [codec]=5 [frameworks]=6 [service]=7 [http]=8 [cli]=9)
pure=" domain numeric schedule cost search fit "
pure_headers='assert|ctype|float|inttypes|limits|math|stdarg|stdatomic|stdbool|stddef|stdint|stdlib|string|strings'

status=0
while IFS=: read -r file included; do
    module=${file#src/}
    module=${module#include/meshplan/}
    module=${module%%/*}
    if [[ $included =~ \"(meshplan/)?([a-z]+)/ ]]; then
        other=${BASH_REMATCH[2]}
        [[ $other == "$module" ]] || ((levels[$other] < levels[$module])) && continue
    elif [[ $pure != *" $module "* || $included =~ \<($pure_headers)\.h\> ]]; then
        continue
    fi
    echo "$file must not $included"
    status=1
done < <(grep -rE --include='*.[ch]' '^#include' src include)
exit "$status"
