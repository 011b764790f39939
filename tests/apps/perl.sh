#!/bin/bash
# Perl counting the visits in a log, in a hash of small hashes.
# Pattern: one large hash table that doubles as it grows, whose buckets lead to
#   entries all over the heap. Then Zipf updates, and a walk in bucket order.
# Usage: perl.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" perl /usr/bin/python3

generate <<'PY'
import random, sys
from corpus import scaled, vocabulary, zipf
rng = random.Random(8)
words = vocabulary(rng)
visitors = [f"{rng.choice(words)}-{n}" for n in range(scaled(200_000))]
with open(f"{sys.argv[1]}/visits", "w") as out:
    for visitor in visitors:
        print(visitor, " ".join(rng.choices(words, k=rng.randint(20, 120))), file=out)
    rng.shuffle(visitors)
    for visitor in zipf(rng, visitors, scaled(600_000)):
        print(visitor, rng.choice(words), file=out)
PY

cat >"$tmp/count.pl" <<'PERL'
my %visitors;
while (<>) {
  my ($name, $text) = split / /, $_, 2;
  my $visitor = $visitors{$name} //= { profile => $text };
  $visitor->{visits}++;
  $visitor->{bytes} += length $text;
}
my $sum = 0;
$sum += $_->{visits} * $_->{bytes} + unpack('%32C*', $_->{profile}) for values %visitors;
print scalar(keys %visitors), " $sum\n";
PERL
PERL_HASH_SEED=1 "$@" perl "$tmp/count.pl" "$tmp/visits"
