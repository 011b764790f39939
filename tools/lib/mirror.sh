# shellcheck shell=bash

# debian_mirror [-security]: prints the address, with a slash at its end, at which apt reaches that archive of Debian's.
# shellcheck disable=SC2120  # The argument is optional.
debian_mirror() {
  local suite found=
  suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)${1-}
  # shellcheck disable=SC2016  # apt expands it.
  ! grep -qx ID=debian /etc/os-release ||
    found=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $suite" | grep -m 1 debian) || true
  echo "${found:-http://deb.debian.org/debian${1-}/}"
}
