#!/usr/bin/env bash
# boot_root.sh ROOT PACKAGE: in the test VM, starts ROOT's systemd, which runs first_day.sh.
set -euo pipefail
[[ ${FARHEAP_TEST_VM-} ]] || { echo "this runs only in the test VM" >&2; exit 1; }
root=$1
modprobe nbd
cp "$2" "$root/farheap.deb"
cp tests/packaging/{first_day.sh,fleet_day.sh,swap_day.sh,container.json} docs/guide/pools.md "$root/"
cat >"$root/etc/systemd/system/first-day.service" <<UNIT
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
Wants=systemd-udevd.service
[Service]
Type=oneshot
ExecStart=/first_day.sh
StandardOutput=file:/first_day.log
UNIT

# shellcheck disable=SC2016  # The inner shell expands it.
unshare --mount --pid --fork bash -ec '
  mount --bind "$0" "$0" && cd "$0"
  mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
  pivot_root . mnt
  exec env -i container=other /lib/systemd/systemd --unit=first-day.service' "$root" || true
cat "$root/first_day.log"
[[ $(tail -n 1 "$root/first_day.log") == "PASS purging leaves nothing behind" ]]
