#!/bin/bash
# Node.js serving documents from an in-process store.
# Pattern: a Map of long-lived objects on V8 heap chunks that are mapped, trimmed,
#   protected and unmapped as it runs; Zipf reads and rewrites; steady garbage,
#   with collection and JIT compilation on background threads.
# Usage: node.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" node

cat >"$tmp/store.js" <<'JS'
const COUNT = 130000;
let seed = 8;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
// A rank below n with probability near 1/rank, scattered over the range.
const zipf = (n) => (Math.floor(n ** random()) * 7919) % n;
const words = Array.from({ length: 20000 }, () => Math.floor(2 ** (8 + 42 * random())).toString(36));
const pick = (length) => Array.from({ length }, () => words[zipf(words.length)]);
const corpus = pick(200000).join(" ");

function receive(id, revision) {
  const start = Math.floor(random() * (corpus.length - 2000));
  const body = corpus.slice(start, start + 100 + Math.floor(random() * 1900));
  // Through a Buffer, as from a socket: a slice alone would share the corpus.
  return { id, revision, views: 0, tags: pick(4), body: Buffer.from(body).toString() };
}

const store = new Map();
for (let id = 0; id < COUNT; id++) store.set(`/doc/${id}`, receive(id, 0));

const digest = require("crypto").createHash("sha256");
for (let step = 0; step < 150000; step++) {
  const path = `/doc/${zipf(COUNT)}`;
  const doc = store.get(path);
  doc.views++;
  digest.update(`${doc.revision} ${doc.views} ${doc.tags} ${doc.body}`);
  if (step % 10 === 0) store.set(path, receive(doc.id, doc.revision + 1));
}
console.log(`${store.size} ${digest.digest("hex")}`);
JS

"$@" node "$tmp/store.js"
