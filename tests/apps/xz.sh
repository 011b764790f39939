#!/bin/bash
# xz compressing a message log with a 128 MiB dictionary: the known worst case.
# Pattern: every input byte probes and updates a 128 MiB hash table and a binary
#   tree over all earlier input, close to uniformly at random.
# Usage: xz.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" xz /usr/bin/python3

/usr/bin/python3 - >"$tmp/text" <<'PY'
import base64, itertools, random
rng = random.Random(6)
letters = "etaoinshrdlucmfwypvbgkqjxz"
words = ["".join(rng.choices(letters, k=rng.randint(2, 12))) for _ in range(50_000)]
weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
for n in range(45_000):
    token = base64.b64encode(rng.randbytes(24)).decode()
    print(n, token, " ".join(rng.choices(words, cum_weights=weights, k=20)))
PY

"$@" xz --threads=1 --lzma2=preset=9,dict=128MiB,mode=fast,nice=16,depth=4 \
  --stdout "$tmp/text" >"$tmp/text.xz"
xz --decompress --stdout "$tmp/text.xz" | cmp - "$tmp/text" >&2
sha256sum <"$tmp/text.xz" | cut -d' ' -f1
