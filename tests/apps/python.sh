#!/bin/bash
# CPython holding a product catalogue as dicts, lists and strings.
# Pattern: parse JSON into small objects in pymalloc arenas, with the cycle
#   collector walking them, then Zipf lookups that chase pointers. Reference
#   counts make every read a write.
# Usage: python.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" /usr/bin/python3

generate <<'PY'
import json, random, sys
from corpus import scaled, vocabulary, zipf
rng = random.Random(3)
words = vocabulary(rng)
corpus = zipf(rng, words, scaled(500_000))
def text(count):
    start = rng.randrange(len(corpus) - count)
    return corpus[start : start + count]

skus = [f"sku-{n:07}" for n in range(scaled(150_000))]
with open(f"{sys.argv[1]}/catalogue", "w") as out:
    for sku in skus:
        item = dict(sku=sku, price=rng.randrange(99, 99_999), sold=0, tags=text(5))
        print(json.dumps(item | {"about": " ".join(text(rng.randint(20, 120)))}), file=out)
rng.shuffle(skus)
with open(f"{sys.argv[1]}/orders", "w") as out:
    print("\n".join(zipf(rng, skus, scaled(400_000))), file=out)
PY

cat >"$tmp/shop.py" <<'PY'
import collections, hashlib, json, sys
with open(f"{sys.argv[1]}/catalogue") as lines:
    catalogue = {item["sku"]: item for item in map(json.loads, lines)}
digest, revenue = hashlib.sha256(), collections.Counter()
with open(f"{sys.argv[1]}/orders") as lines:
    for line in lines:
        item = catalogue[line.rstrip()]
        item["sold"] += 1
        revenue[item["tags"][0]] += item["price"]
        digest.update(f"{item['sold']} {item['about']}".encode())
digest.update(repr(revenue.most_common()).encode())
print(len(catalogue), digest.hexdigest())
PY
PYTHONHASHSEED=1 "$@" /usr/bin/python3 "$tmp/shop.py" "$tmp"
