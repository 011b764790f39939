#!/bin/bash
# nginx as a redirect service, with eight workers.
# Pattern: the master builds a large table and forks. The workers only read it,
#   with Zipf requests whose hot keys are scattered. The digest covers every reply.
# Memory: tree
# Usage: nginx.sh [PREFIX...]
PATH=$PATH:/usr/sbin
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" nginx /usr/bin/python3
chmod 755 "$tmp"

generate >"$tmp/nginx.conf" <<'PY'
import random, sys
rng, tmp = random.Random(1), sys.argv[1]
print(f"daemon off; worker_processes 8; pid {tmp}/pid; error_log stderr; events {{}} http {{ access_log off;")
for kind in "client_body", "proxy", "fastcgi", "uwsgi", "scgi":
    print(f"{kind}_temp_path {tmp}/{kind};")
print("map_hash_max_size 262144; map_hash_bucket_size 256; map $uri $target {")
for key in range(60_000):
    print(f"/{key} {rng.randbytes(600).hex()};")
print(f"}} server {{ listen unix:{tmp}/socket; return 200 $target; }} }}")
PY

"$@" nginx -e stderr -p "$tmp" -c "$tmp/nginx.conf" >&2 &
server=$!
until [[ -S $tmp/socket && -s $tmp/pid ]]; do kill -0 "$server"; sleep 0.02; done
generate <<'PY'
import concurrent.futures, hashlib, random, socket, sys
from corpus import zipf
rng, keys = random.Random(2), list(range(60_000))
rng.shuffle(keys)
def get(key):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{sys.argv[1]}/socket")
        server.sendall(b"GET /%d HTTP/1.0\r\n\r\n" % key)
        body = server.makefile("rb").read().partition(b"\r\n\r\n")[2]
    return body if len(body) == 1200 else sys.exit(f"a wrong reply: {body[:80]}")
with concurrent.futures.ThreadPoolExecutor(8) as clients:
    print(hashlib.sha256(b"".join(clients.map(get, zipf(rng, keys, 20_000)))).hexdigest())
PY
kill -QUIT "$(<"$tmp/pid")"
wait "$server"
server=
