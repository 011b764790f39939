#!/usr/bin/env bash
# Builds the Debian package, and checks it with lintian and by using what it holds.
# With --boot, also installs it in a clean Debian root that boots in the test VM.
source tests/support/harness.sh
source tests/packaging/check_tree.sh
source tests/packaging/debian_root.sh
require_programs dpkg-deb lintian

package=$(tools/package "$SCRATCH")
lintian --allow-root --fail-on error "$package" || fail "lintian found errors"
echo "PASS lintian finds no errors"

dpkg-deb -x "$package" "$SCRATCH/unpacked"
prefix=$SCRATCH/unpacked/usr
libdir=lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
sed -i "s|^prefix=/usr$|prefix=$prefix|" "$prefix/$libdir/pkgconfig/farheap.pc"
LD_LIBRARY_PATH=$prefix/$libdir builds_and_pages "$prefix" "$libdir"

[[ ${1-} == --boot ]] || exit 0
if ((EUID != 0)); then
  echo "SKIP a clean root: debootstrap needs root"
  exit 0
fi

# The root has only what the package says that it depends on, and an init system and a container runtime.
included=systemd,udev,crun,$(dpkg-deb -f "$package" Depends | sed 's/ *([^)]*)//g; s/ //g')
root=$(debian_root "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$included")
tools/vm-run --kernel 6.12 --cpus 1 --timeout 1800 -- tests/packaging/boot_root.sh "$root" "$package"
