#!/usr/bin/env bash
# Runs hits_test.py on a kernel that has idle page tracking, which Debian's have not.
exec tools/vm-run --kernel page-idle --timeout 1200 -- tests/services/hits_test.py
