# shellcheck shell=bash disable=SC2034 # The scripts that source this use its variables.
# For the tests of this folder, which change the kernel's settings and so run only in the test VM.
source tests/support/harness.sh
[[ ${FARHEAP_TEST_VM-} ]] || skip "this test runs only in the test VM"
BIN=tests/kernels
RUN=("$FARHEAP" run --local 6M --stats "$SCRATCH/stats" "${RUN_FLAGS[@]}" --)

# check NAME PAGING MESSAGE COMMAND...: the command must end with "ok". PAGING is "pages" or "local", and MESSAGE
# a pattern for the one line from farheap, or empty for none.
check() {
  local status=0
  rm -f "$SCRATCH/stats"
  timeout -s KILL 400 "${@:4}" >"$SCRATCH/out" 2>"$SCRATCH/err" || status=$?
  if ((status == 77)); then
    echo "SKIP $1: $(<"$SCRATCH/out")"
    return
  fi
  [[ $status == 0 && $(tail -n 1 "$SCRATCH/out") == ok ]] || fail "$1: status $status: $(cat "$SCRATCH"/{out,err})"
  if [[ $3 ]]; then
    [[ $(grep -c "^farheap: .*$3" "$SCRATCH/err") == 1 ]] || fail "$1: farheap did not say '$3' once: $(<"$SCRATCH/err")"
  elif [[ -s $SCRATCH/err ]]; then
    fail "$1: $(<"$SCRATCH/err")"
  fi
  [[ $2 == local ]] || require_paging "$SCRATCH/stats"
  echo "PASS $1"
}

start_ksm() {
  echo 500 >/sys/kernel/mm/ksm/pages_to_scan
  echo 1 >/sys/kernel/mm/ksm/run
}

stop_ksm() { echo 2 >/sys/kernel/mm/ksm/run; }

# The value of a line of /proc/vmstat.
vmstat() { awk -v name="$1" '$1 == name { print $2 }' /proc/vmstat; }
