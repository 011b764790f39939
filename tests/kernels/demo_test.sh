#!/usr/bin/env bash
# The program of tools/demo gives its native result while its pages are being migrated. Run it through
# tests/support/over. WORKLOAD_DIVISOR=1 gives it the demo's size.
source tests/kernels/guest.sh
require_programs sqlite3 /usr/bin/python3

export WORKLOAD_DIVISOR=${WORKLOAD_DIVISOR-16}
native=$(tests/apps/sqlite.sh)
migrated=$(vmstat pgmigrate_success)
far=$(tests/apps/sqlite.sh $BIN/migrating "$FARHEAP" run --local $((64 / WORKLOAD_DIVISOR))M --stats "$SCRATCH/stats" \
  "${RUN_FLAGS[@]}" --)
[[ $far == "$native" ]] || fail "the result differs from the native one"
require_paging "$SCRATCH/stats"
(($(vmstat pgmigrate_success) > migrated)) || fail "no page was migrated"
echo "PASS sqlite: $(statistic "$SCRATCH/stats" pages_fetched) pages fetched, $(($(vmstat pgmigrate_success) - migrated)) migrated"
