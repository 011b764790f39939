# shellcheck shell=bash
# For tests of whole programs, which start in the root of the checkout or of Bazel's runfiles.
#
# Sets DIST (the staged product; FARHEAP_DIST names another), FARHEAP, MEMSERVER, SCRATCH (a directory
# that is removed at exit) and RUN_FLAGS (what `farheap run` needs on this kernel).
# shellcheck disable=SC2034  # The variables are for the scripts that source this one.
set -euo pipefail

DIST=$(realpath -m "${FARHEAP_DIST:-$([[ -d dist ]] && echo dist || echo bazel-bin/dist)}")
FARHEAP=$DIST/bin/farheap
MEMSERVER=$DIST/bin/memserver
# Not under TEST_TMPDIR, which is too long a path for a unix socket.
SCRATCH=$(mktemp -d /tmp/farheap-test.XXXXXX)
clean_up() {
  local children
  mapfile -t children < <(jobs -p)
  disown -a # Or the shell reports each death.
  ((${#children[@]} == 0)) || kill -KILL "${children[@]}" 2>/dev/null || true
  rm -rf "$SCRATCH"
}
trap clean_up EXIT

fail() { echo "FAIL: $*" >&2; exit 1; }
skip() { echo "$*"; exit 77; }

kernel_sees_pinning() { printf '6.8\n%s\n' "$(uname -r)" | sort -VC; }
RUN_FLAGS=()
kernel_sees_pinning || RUN_FLAGS=(--assume-no-pinning)

require_programs() {
  local program
  for program; do command -v "$program" >/dev/null || skip "$program is not installed"; done
}

may_use_userfaultfd() { [[ $EUID == 0 || -w /dev/userfaultfd || $(</proc/sys/vm/unprivileged_userfaultfd) == 1 ]]; }
require_userfaultfd() { may_use_userfaultfd || skip "this user may not use userfaultfd"; }
require_memlock() {
  [[ $EUID == 0 || $(ulimit -Hl) == unlimited ]] || skip "this user may not pin memory for a memserver (ulimit -l)"
}

# wait_until SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "still not true after $1 s: ${*:2}"
    sleep 0.05
  done
}

# start_memserver URL FLAG...: sets MEMSERVER_PID, and MEMSERVER_URL with the port that it picked.
start_memserver() {
  local output reader
  require_memlock
  output=$(mktemp -u "$SCRATCH/memserver.XXXXXX")
  mkfifo "$output"
  "$MEMSERVER" --listen "$@" >"$output" &
  MEMSERVER_PID=$!
  exec {reader}<"$output" # Stays open, for the lines of further listeners.
  read -r -t 120 -u "$reader" _ _ MEMSERVER_URL || fail "memserver did not start on $1"
}

# stop_memserver [PID]: fails unless the server drains and exits 0.
stop_memserver() {
  kill "${1:-$MEMSERVER_PID}"
  wait "${1:-$MEMSERVER_PID}" || fail "memserver exited with status $?"
}

# statistic FILE KEY: waits for the file, which the pager writes after the job has ended.
statistic() {
  wait_until 30 test -e "$1"
  grep -oP "\"$2\": *\\K\\d+" "$1" | head -n 1 | grep . || fail "no $2 in $1"
}

require_paging() {
  (($(statistic "$1" pages_evicted) > 0 && $(statistic "$1" pages_fetched) > 0)) ||
    fail "the job never paged: $(<"$1")"
}
