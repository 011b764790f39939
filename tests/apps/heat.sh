#!/bin/bash
# Array code in C: heat spreading through a block of uneven material.
# Pattern: a seven-point stencil sweeps three large arrays, so several streams run
#   side by side, some a whole plane apart. Nothing is used again before the next sweep.
# Usage: heat.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" cc

cc -O2 -x c -o "$tmp/heat" - <<'C'
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 200, PLANE = SIDE * SIDE, CELLS = PLANE * SIDE, SWEEPS = 24 };

int main(void) {
  double *now = malloc(CELLS * sizeof *now), *next = malloc(CELLS * sizeof *next);
  double *rate = malloc(CELLS * sizeof *rate), sum = 0;
  for (long i = 0; i < CELLS; i++) now[i] = next[i] = i * 7919 % 1000, rate[i] = (1 + i % 13) / 100.0;
  for (int sweep = 0; sweep < SWEEPS; sweep++) {
    for (long i = PLANE; i < CELLS - PLANE; i++) {
      double around = now[i - 1] + now[i + 1] + now[i - SIDE] + now[i + SIDE] + now[i - PLANE] + now[i + PLANE];
      next[i] = now[i] + rate[i] * (around - 6 * now[i]);
    }
    double *last = now;
    now = next, next = last;
  }
  for (long i = 0; i < CELLS; i++) sum += now[i] * (i % 101);
  printf("%.17g\n", sum);
}
C
"$@" "$tmp/heat"
