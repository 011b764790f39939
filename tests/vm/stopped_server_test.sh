#!/usr/bin/env bash
# Data moves by one-sided verbs alone: a memserver stopped with SIGSTOP still serves the slabs it has granted.
# Run through tests/support/over.
source tests/support/harness.sh

"$FARHEAP" run --local 6M --stats "$SCRATCH/stats" "${RUN_FLAGS[@]}" -- /usr/bin/python3 -IS - <<'PY'
import os, signal, time, zlib
server = int(os.environ["FARHEAP_TEST_SERVER_PID"])
def stopped():
    with open(f"/proc/{server}/stat") as stat:
        return stat.read().rpartition(") ")[2][0] == "T"

blocks = [os.urandom(1 << 20) for _ in range(10)]
sums = [zlib.crc32(block) for block in blocks]
os.kill(server, signal.SIGSTOP)
try:
    while not stopped():
        time.sleep(0.01)
    for _ in range(2):
        assert [zlib.crc32(block) for block in blocks] == sums
    assert stopped()
finally:
    os.kill(server, signal.SIGCONT)
PY
# Of the 10 MiB, at least 4 were far at the start of each of the three passes.
(($(statistic "$SCRATCH/stats" pages_fetched) >= 3 * 4 * 256)) || fail "too little was fetched: $(<"$SCRATCH/stats")"
