#!/bin/sh
# preload.sh PREFIX: sorts a million numbers with 16 MiB local, by the preload and without `farheap run`.
set -eu
seq 1000000 |
  LD_PRELOAD="$1/lib/libfarheap_preload.so" FARHEAP_LOCAL=16M sort --numeric-sort --reverse --buffer-size=256M |
  tail -n 1
