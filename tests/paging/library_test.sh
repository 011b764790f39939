#!/usr/bin/env bash
# Runs the library's tests, and both examples, against the staged product.
source tests/support/harness.sh
require_userfaultfd
built=$(dirname "$DIST")
export LD_LIBRARY_PATH=$DIST/lib FARHEAP_ASSUME_NO_PINNING=1

FARHEAP_LOCAL=16M FARHEAP_STATS=$SCRATCH/linked "$built/allocator/examples/far_vector"
require_paging "$SCRATCH/linked"
"$FARHEAP" run --local 16M --stats "$SCRATCH/both" -- "$built/allocator/examples/far_vector"
require_paging "$SCRATCH/both"
FARHEAP_STATS=$SCRATCH/preloaded allocator/examples/preload.sh "$DIST"
require_paging "$SCRATCH/preloaded"
"$built/tests/paging/library_cases"
