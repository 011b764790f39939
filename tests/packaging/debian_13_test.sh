#!/usr/bin/env bash
# Copies this work tree into a new Debian 13 root, and runs in_debian_13.sh there.
source tests/support/harness.sh
source tests/packaging/debian_root.sh
((EUID == 0)) || skip "debootstrap needs root"
require_programs debootstrap

base=$(debian_root trixie ca-certificates)
root=$SCRATCH/root
cp -a "$base" "$root"
chmod 755 "$SCRATCH"
cp -L /etc/{hosts,resolv.conf} "$root/etc/"
apt-config dump --format '%f "%v";%n' Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/50host"
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d" # Packages start no service.
mkdir "$root/farheap"
git ls-files -zco --exclude-standard | tar --null -T - --ignore-failed-read -cf - | tar -C "$root/farheap" -xf -

# Not chroot, which would forbid user namespaces. The PID namespace ends whatever is left running.
# shellcheck disable=SC2016  # The inner shell expands it.
unshare --mount --pid --fork --kill-child bash -ec '
  mount --bind "$0" "$0" && cd "$0"
  mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
  pivot_root . mnt && umount -l /mnt && cd /farheap
  env -i HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 FARHEAP_TEST_WERROR="$1" tests/packaging/in_debian_13.sh
  exit' "$root" "${FARHEAP_TEST_WERROR-}"
