#!/bin/bash
# memcached as a cache of page fragments, large enough never to drop an item.
# Pattern: fill 1 MiB slabs, then Zipf gets (90%) and sets over four connections,
#   each with its own keys and worker thread. Values go between the slabs and the
#   socket inside system calls. The digest covers every reply.
# Usage: memcached.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" memcached /usr/bin/python3

generate <<'PY'
import random, sys
from corpus import vocabulary, zipf
rng = random.Random(2)
words = vocabulary(rng)
corpus = " ".join(zipf(rng, words, 600_000)).encode()
def store(key):
    size = int(rng.lognormvariate(6.8, 0.8))
    start = rng.randrange(len(corpus) - size)
    return b"set %s 0 0 %d\r\n%s\r\n" % (key, size, corpus[start : start + size])

for client in range(4):
    keys = [b"site%d:fragment:%d" % (client, n) for n in range(40_000)]
    with open(f"{sys.argv[1]}/requests{client}", "wb") as out:
        out.writelines(map(store, keys))
        rng.shuffle(keys)
        for key in zipf(rng, keys, 60_000):
            out.write(b"get %s\r\n" % key if rng.random() < 0.9 else store(key))
        out.write(b"quit\r\n")
PY

"$@" memcached --unix-socket="$tmp/socket" --user="$(id -un)" --threads=4 \
  --memory-limit=1024 --disable-evictions --enable-shutdown >&2 &
server=$!
until [[ -S $tmp/socket ]]; do kill -0 "$server"; sleep 0.02; done

/usr/bin/python3 - "$tmp" <<'PY'
import concurrent.futures, hashlib, socket, sys, threading, time
def connect():
    server = socket.socket(socket.AF_UNIX)
    for _ in range(500):  # The socket file appears before the server listens.
        if server.connect_ex(f"{sys.argv[1]}/socket") == 0:
            return server
        time.sleep(0.02)
    sys.exit("memcached does not accept connections")
def replay(client):
    with connect() as server, open(f"{sys.argv[1]}/requests{client}", "rb") as requests:
        threading.Thread(target=server.sendfile, args=[requests], daemon=True).start()
        return hashlib.file_digest(server.makefile("rb"), "sha256").digest()

with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(hashlib.sha256(b"".join(pool.map(replay, range(4)))).hexdigest())
with connect() as server:
    server.sendall(b"shutdown\r\n")
    server.recv(1)
PY
wait "$server"
server=
