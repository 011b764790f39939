#!/usr/bin/env bash
# Bazel runs every test through this, because it knows no status for "skipped".
# The sanitizers of g++ 12 cannot start where the kernel randomises addresses widely.
[[ -z ${FARHEAP_TEST_SANITIZER-} ]] || ! setarch -R true || set -- setarch -R "$@"
"$@"
status=$?
((status == 77)) || exit "$status"
echo "(the test was skipped)"
