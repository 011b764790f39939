#!/bin/bash
# Redis as a profile store, taking a snapshot under load.
# Pattern: bulk load, then Zipf reads and writes with the hot keys scattered over
#   a jemalloc heap. Midway, BGSAVE forks a child that reads every key while the
#   parent goes on writing. The digest covers every reply and the snapshot.
# Usage: redis.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" redis-server redis-cli /usr/bin/python3

generate >"$tmp/requests" <<'PY'
import pickle, random, sys
from corpus import vocabulary, zipf
rng, requests = random.Random(1), []
words = vocabulary(rng)
corpus = " ".join(zipf(rng, words, 600_000)).encode()
def text(size):
    start = int(rng.random() * (len(corpus) - size))
    return corpus[start : start + size]
def send(*args):
    bulk = b"".join([b"$%d\r\n%s\r\n" % (len(arg), arg) for arg in args])
    requests.append(b"*%d\r\n%s" % (len(args), bulk))
def store(user):
    send(b"SET", b"profile:%d" % user, text(int(rng.lognormvariate(7, 0.6))))

users = list(range(140_000))
for user in users:
    store(user)
rng.shuffle(users)
for step, user in enumerate(zipf(rng, users, 300_000)):
    if step == 150_000:
        send(b"BGSAVE")  # In the stream, so the snapshot's content is determined.
    dice = rng.random()
    if dice < 0.75:
        send(b"GET", b"profile:%d" % user)
    elif dice < 0.85:
        store(user)
    elif dice < 0.95:
        send(b"LPUSH", b"feed:%d" % user, text(80))
    else:
        send(b"ZINCRBY", b"ranking", b"1", b"%d" % user)
send(b"ZREVRANGE", b"ranking", b"0", b"99", b"WITHSCORES")
for n in range(0, len(requests), 200):  # Pipelines, each ended by a PING.
    pickle.dump(b"".join(requests[n : n + 200]) + b"PING\r\n", sys.stdout.buffer)
PY

cli() { redis-cli -s "$tmp/socket" "$@"; }
start() {
  "$@" redis-server --port 0 --unixsocket "$tmp/socket" --dir "$tmp" --save '' \
    --rdbcompression no --enable-debug-command local --loglevel warning >&2 &
  server=$!
  until [[ $(cli ping 2>/dev/null) == PONG ]]; do kill -0 "$server"; sleep 0.02; done
}
stop() { cli shutdown nosave; wait "$server"; server=; }

start "$@"
replies=$(/usr/bin/python3 - "$tmp" <<'PY'
import hashlib, pickle, socket, sys
digest = hashlib.sha256()
with socket.socket(socket.AF_UNIX) as server, open(f"{sys.argv[1]}/requests", "rb") as requests:
    server.connect(f"{sys.argv[1]}/socket")
    while requests.peek(1):
        server.sendall(pickle.load(requests))
        replies = b""
        while not replies.endswith(b"+PONG\r\n"):
            replies += server.recv(1 << 18) or sys.exit("redis closed the connection")
        digest.update(replies)
print(digest.hexdigest())
PY
)
while [[ $(cli info persistence) == *rdb_bgsave_in_progress:1* ]]; do sleep 0.02; done
[[ $(cli info persistence) == *rdb_last_bgsave_status:ok* && -s $tmp/dump.rdb ]] ||
  { echo "BGSAVE failed" >&2; exit 1; }
stop

start # A native server loads the snapshot.
snapshot="keys=$(cli dbsize) snapshot=$(cli debug digest)"
stop
echo "replies=$replies $snapshot"
