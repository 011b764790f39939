#!/usr/bin/env bash
# Real programs give their native results over RDMA. Their heaps are small, to suit an emulated machine.
# Run through tests/support/over.
source tests/support/harness.sh
require_programs sort sqlite3 /usr/bin/python3

check() {
  local native far
  native=$("$@" | cksum)
  far=$("$FARHEAP" run --local 4M --stats "$SCRATCH/stats" "${RUN_FLAGS[@]}" -- "$@" | cksum)
  [[ $far == "$native" ]] || fail "$1 gave another result"
  require_paging "$SCRATCH/stats"
  echo "PASS $1: $(statistic "$SCRATCH/stats" pages_fetched) pages fetched, $SECONDS s so far"
  rm "$SCRATCH/stats"
}

head -c 4500K /dev/urandom | base64 -w 30000 >"$SCRATCH/lines"
LC_ALL=C check sort --buffer-size=64M "$SCRATCH/lines"

check sqlite3 :memory: "
  CREATE TABLE notes AS SELECT value AS id, (value * 7919 % 6007) || hex(zeroblob(15000)) AS body
    FROM generate_series(1, 200);
  UPDATE notes SET body = id || body WHERE id % 20 = 0;
  SELECT body FROM notes"

check /usr/bin/python3 -IS -c "
import os, zlib
table = {n: n.to_bytes(4, 'little') * 4000 for n in range(400)}
def show(): print(zlib.crc32(repr([zlib.crc32(row) for row in table.values()]).encode()), flush=True)
if os.fork() == 0:
    show()
    os._exit(0)
assert os.wait()[1] == 0
show()"
