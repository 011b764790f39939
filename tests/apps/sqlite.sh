#!/bin/bash
# SQLite with a forum database held in memory.
# Pattern: import and index, Zipf lookups and updates through B-trees whose 4 KiB
#   pages come from malloc, then one reporting query that scans the whole table.
# Usage: sqlite.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" sqlite3 /usr/bin/python3

generate <<'PY'
import random, sys
from corpus import scaled, vocabulary, zipf
rng = random.Random(4)
words = vocabulary(rng)
corpus = " ".join(zipf(rng, words, scaled(600_000)))

posts = list(range(scaled(240_000)))
with open(f"{sys.argv[1]}/posts.csv", "w") as out:
    for post, author in zip(posts, zipf(rng, words, len(posts))):
        start = rng.randrange(len(corpus) - 1400)
        out.write(f"{post},{author},0,{corpus[start : start + rng.randint(100, 1400)]}\n")
rng.shuffle(posts)
with open(f"{sys.argv[1]}/visits.csv", "w") as out:
    out.writelines(f"{post}\n" for post in zipf(rng, posts, scaled(200_000)))
PY

"$@" sqlite3 -bail -init /dev/null :memory: <<SQL | sha256sum | cut -d' ' -f1
PRAGMA temp_store = MEMORY;
CREATE TABLE posts(id INTEGER PRIMARY KEY, author TEXT, likes INTEGER, body TEXT);
CREATE TABLE visits(post INTEGER);
.import --csv '$tmp/posts.csv' posts
.import --csv '$tmp/visits.csv' visits
CREATE INDEX by_author ON posts(author);
CREATE TABLE likes(post INTEGER);
CREATE TRIGGER liked AFTER INSERT ON likes
  BEGIN UPDATE posts SET likes = likes + 1 WHERE id = new.post; END;
INSERT INTO likes SELECT post FROM visits WHERE rowid % 5 = 0;
SELECT author, likes, substr(body, 60, 40) FROM visits CROSS JOIN posts ON id = post;
SELECT author, count(*), sum(likes) FROM posts NOT INDEXED
  WHERE instr(body, 'ea') GROUP BY author ORDER BY author;
SQL
