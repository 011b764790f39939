# shellcheck shell=bash
# The start of every workload: `source workload.bash PROGRAM...` skips it unless the programs are
# installed, and sets tmp, a directory that is removed at exit. A process named in `server` is ended then.
set -euo pipefail
for program; do
  command -v "$program" >/dev/null || { echo "$program is not installed" >&2; exit 77; }
done
tmp=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server" 2>/dev/null || true; rm -rf "$tmp"' EXIT

# Runs the Python program on stdin, with tmp as its argument. It may import corpus.py.
generate() { PYTHONPATH=$(dirname "${BASH_SOURCE[0]}") /usr/bin/python3 -B - "$tmp"; }
