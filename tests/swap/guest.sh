# shellcheck shell=bash
# For tests that turn a swap device on, which only the test VM may do.
# shellcheck disable=SC2034  # The variables are for the scripts that source this one.
source tests/support/harness.sh
[[ ${FARHEAP_TEST_VM-} ]] || skip "this changes swap, so it runs only in the test VM"

export FARHEAP_KEY_FILE=$SCRATCH/key
(umask 077 && head -c 24 /dev/urandom | base64 >"$FARHEAP_KEY_FILE")
echo +memory >/sys/fs/cgroup/cgroup.subtree_control

# start_donors COUNT SCHEME CAPACITY: sets DONOR_PIDS and DONOR_URLS.
start_donors() {
  local i
  DONOR_PIDS=() DONOR_URLS=()
  for ((i = 0; i < $1; i++)); do
    start_memserver "$2://$FARHEAP_TEST_RDMA_ADDRESS:0" --capacity "$3" --key-file "$FARHEAP_KEY_FILE"
    DONOR_PIDS+=("$MEMSERVER_PID") DONOR_URLS+=("$MEMSERVER_URL")
  done
}

swap_is_on() { grep -q /dev/nbd /proc/swaps; }
swap_is_off() { ! swap_is_on; }
swap_has_started() { swap_is_on || [[ ! -e /proc/$SWAP_PID ]]; }

# start_swap FLAG...: sets SWAP_PID. Its messages go to $SCRATCH/swap.log too.
start_swap() {
  "$FARHEAP" swap --foreground "${DONOR_URLS[@]/#/--server=}" "$@" 2> >(tee "$SCRATCH/swap.log" >&2) &
  SWAP_PID=$!
  wait_until 120 swap_has_started
  swap_is_on || fail "the daemon has ended"
}

# swap_has FILTER: whether jq finds that true of the device's figures.
swap_has() { "$FARHEAP" status --json "$SWAP_PID" | jq -e "$1" >/dev/null; }

stop_swap() {
  kill "$SWAP_PID"
  wait "$SWAP_PID" || fail "the daemon exited with status $?"
  swap_is_off || fail "the device is still on"
}

# in_cgroup NAME COMMAND...: this replaces the shell, so call it in a subshell or in the background.
in_cgroup() { echo "$BASHPID" >"/sys/fs/cgroup/$1/cgroup.procs" && exec "${@:2}"; }
