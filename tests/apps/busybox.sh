#!/bin/bash
# A static program: BusyBox's awk, joining requests to a table of users.
# Pattern: a hash table of strings on a heap that grows by brk, then Zipf lookups.
# Usage: busybox.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" busybox /usr/bin/python3
[[ -d /usr/share/doc/busybox-static ]] || { echo "busybox-static is not installed" >&2; exit 77; }

generate >"$tmp/input" <<'PY'
import random
from corpus import zipf
rng, users = random.Random(1), list(range(100_000))
for user in users:
    print("user", user, rng.randbytes(rng.randrange(200, 1200)).hex())
rng.shuffle(users)
for user in zipf(rng, users, 200_000):
    print("request", user)
PY
# shellcheck disable=SC2016  # The dollars are awk's.
"$@" busybox awk '$1 == "user" { table[$2] = $3 } $1 == "request" { print substr(table[$2], 300, 40) }' "$tmp/input" |
  sha256sum | cut -d' ' -f1
