#!/usr/bin/env bash
# An ordinary user mounts through fusermount3. Root becomes one first, but only in the test VM.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
if [[ $EUID == 0 ]]; then
  [[ ${FARHEAP_TEST_VM-} ]] || skip "root runs this test only in the test VM"
  chmod 666 /dev/fuse
  # The runfiles are links into a home directory, which may be closed to others.
  cp -rL "$DIST" "$SCRATCH/dist"
  cp -L --parents tests/support/harness.sh "$SCRATCH"
  cp -L "$0" "$SCRATCH/test"
  chmod -R a+rX "$SCRATCH"
  cd "$SCRATCH"
  FARHEAP_DIST=dist setpriv --reuid nobody --regid nogroup --clear-groups ./test
  exit
fi
[[ -w /dev/fuse ]] || skip "this user may not use FUSE"

far=$SCRATCH/far
mkdir "$far" "$SCRATCH/closed"
trap 'fusermount3 -quz "$far" || true; rm -rf "$SCRATCH"' EXIT
chmod 555 "$SCRATCH/closed"
status=0
"$FARHEAP" mount "$SCRATCH/closed" 2>"$SCRATCH/refusal" || status=$?
{ ((status == 125)) && grep -q 'of your own' "$SCRATCH/refusal"; } || fail "status $status: $(<"$SCRATCH/refusal")"

"$FARHEAP" mount "$far"
cp "$MEMSERVER" "$far/copy"
dd if="$far/copy" iflag=direct bs=1M status=none | cmp - "$MEMSERVER"
"$far/copy" --version
kill "$("$FARHEAP" status --json | grep -oP "\"mount_point\":\"$far\",\"pid\":\\K\\d+")"
is_unmounted() { ! grep -qF " $far " /proc/self/mountinfo; }
wait_until 30 is_unmounted
