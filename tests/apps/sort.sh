#!/bin/bash
# GNU sort ordering a web server log by client, entirely in memory.
# Pattern: read(2) fills one huge malloc block; two threads merge-sort an array of
#   line records, following each into the text; output gathers lines from all over.
# Usage: sort.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" sort /usr/bin/python3

generate >"$tmp/access.log" <<'PY'
import random, sys
from corpus import scaled, vocabulary, zipf
rng = random.Random(5)
words = vocabulary(rng)
clients = ["10.%d.%d.%d" % tuple(rng.randbytes(3)) for _ in range(scaled(50_000))]
pages = ["/".join(rng.choices(words, k=rng.randint(5, 20))) for _ in range(scaled(50_000))]
count = scaled(800_000)
sys.stdout.writelines(
    f'{1_700_000_000 + n // 50} {client} "GET /{page} HTTP/1.1" 200 {rng.getrandbits(16)} "/{came}"\n'
    for n, client, page, came in zip(range(count), *(zipf(rng, x, count) for x in (clients, pages, pages)))
)
PY

LC_ALL=C "$@" sort --buffer-size=1G --parallel=2 --key=2 "$tmp/access.log" |
  sha256sum | cut -d' ' -f1
