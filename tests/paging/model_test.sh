#!/usr/bin/env bash
# model_test.sh SEEDS STEPS: runs the model with that many seeds under the smallest budget.
source tests/support/harness.sh
require_userfaultfd
model=$(dirname "$DIST")/tests/paging/model

for ((seed = ${FIRST_SEED:-1}; seed < ${FIRST_SEED:-1} + $1; seed++)); do
  mode=libc
  if ((seed % 3 == 0)) && kernel_sees_pinning; then mode=raw; fi
  "$FARHEAP" run --local 4M --stats "$SCRATCH/$seed.json" "${RUN_FLAGS[@]}" -- "$model" "$seed" "$2" 4 "$mode" ||
    fail "seed $seed ended with status $?"
  require_paging "$SCRATCH/$seed.json"
done
echo "$1 passed, 0 failed, 0 skipped"
