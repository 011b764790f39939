#!/usr/bin/env bash
# The workloads named give their native results with half of their memory local.
source tests/support/harness.sh
require_userfaultfd
tests/apps/run --dir tests/apps --farheap "$FARHEAP" "${RUN_FLAGS[@]/#/--flag=}" --percent 50 --only "$@"
