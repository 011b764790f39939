#!/bin/bash
# A Python multiprocessing pool of four workers, which score documents.
# Pattern: the parent loads the documents and forks. The workers read them at
#   random, and reference counts make each copy the pages that it reads.
# Memory: tree
# Usage: pool.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" /usr/bin/python3

cat >"$tmp/score.py" <<'PY'
import hashlib, multiprocessing, random, zlib
rng = random.Random(1)
documents = [rng.randbytes(rng.randrange(2_000, 30_000)) for _ in range(6_000)]
def score(seed):
    picks = random.Random(seed)
    return sum(zlib.crc32(picks.choice(documents)) for _ in range(100))
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(hashlib.sha256(repr(pool.map(score, range(400))).encode()).hexdigest())
PY
"$@" /usr/bin/python3 "$tmp/score.py"
