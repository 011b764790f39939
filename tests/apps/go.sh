#!/bin/bash
# A pure-Go HTTP service as a profile store, with four clients.
# Pattern: bulk load, then Zipf reads and writes. The collector walks the heap,
#   and the runtime maps and frees memory by its own system calls.
# Usage: go.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" go /usr/bin/python3

CGO_ENABLED=0 GOCACHE=$tmp/cache go build -o "$tmp/service" "$(dirname "$0")/service.go"
"$@" "$tmp/service" "$tmp/socket" &
server=$!
until [[ -S $tmp/socket ]]; do kill -0 "$server"; sleep 0.02; done
generate <<'PY'
import concurrent.futures, hashlib, http.client, random, socket, sys
from corpus import zipf
def connect():
    link = http.client.HTTPConnection("service")
    link.sock = socket.socket(socket.AF_UNIX)
    link.sock.connect(f"{sys.argv[1]}/socket")
    return link
def client(number):
    rng, link, digest = random.Random(number), connect(), hashlib.sha256()
    def send(method, key):
        link.request(method, f"/{number}/{key}", rng.randbytes(rng.randrange(2_000, 20_000)) if method == "PUT" else None)
        digest.update(link.getresponse().read())
    keys = list(range(3_500))
    for key in keys:
        send("PUT", key)
    rng.shuffle(keys)
    for key in zipf(rng, keys, 8_000):
        send("PUT" if rng.random() < 0.15 else "GET", key)
    return digest.digest()
with concurrent.futures.ThreadPoolExecutor(4) as clients:
    print(hashlib.sha256(b"".join(clients.map(client, range(4)))).hexdigest())
connect().request("DELETE", "/")
PY
wait "$server"
server=
