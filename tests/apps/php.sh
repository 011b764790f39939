#!/bin/bash
# PHP, with the extensions that are installed, building an index of the words in a text.
# Pattern: many small arrays that grow by turns in PHP's own heap, then a sort and a walk in key order.
#   PHP loads its extensions with RTLD_DEEPBIND.
# Usage: php.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" php /usr/bin/python3

generate <<'PY'
import random, sys
from corpus import scaled, vocabulary
rng = random.Random(9)
words = vocabulary(rng)
with open(f"{sys.argv[1]}/text", "w") as out:
    for _ in range(scaled(200_000)):
        print(" ".join(rng.choices(words, k=rng.randint(20, 120))), file=out)
PY

cat >"$tmp/index.php" <<'PHP'
<?php
$lines = [];
$index = [];
$input = fopen($argv[1], 'r');
while (($line = fgets($input)) !== false) {
  $index[strtok($line, ' ')][] = count($lines);
  $lines[] = strtoupper($line);
}
ksort($index, SORT_STRING);
$digest = hash_init('sha256');
foreach ($index as $numbers) {
  foreach ($numbers as $number) hash_update($digest, $lines[$number]);
}
echo count($index), ' ', hash_final($digest), "\n";
PHP
"$@" php -d memory_limit=-1 "$tmp/index.php" "$tmp/text"
