#!/usr/bin/env bash
# What the README has a user do, in the root that debian_13_test.sh has made. Then the preload's cases again,
# with the newest glibc and allocators in Debian's archive.
set -euo pipefail
[[ $PWD == /farheap ]] || { echo "this changes the system, so it runs only in its own root" >&2; exit 1; }
source tools/lib/mirror.sh
export DEBIAN_FRONTEND=noninteractive DEBEMAIL=test@example.org

tools/demo
echo "PASS tools/demo"

apt-get -qq install --no-install-recommends "$(tools/package /tmp)" >/dev/null
[[ $(seq 3000000 | farheap run --local 16M --stats /tmp/stats -- sort -S 1G | tail -n 1) == 999999 ]]
grep -qE '"pages_fetched": *[1-9]' /tmp/stats
dpkg --purge farheap >/dev/null
echo "PASS the package installs, and pages a job"

tools/test host
echo "PASS the host tests"

# These lists expire after a week, and a mirror may be older. Their signatures are still checked.
for suite in sid experimental; do
  echo "deb [check-valid-until=no] $(debian_mirror) $suite main"
done >/etc/apt/sources.list.d/newest.list
apt-get -qq update
apt-get -qq install --no-install-recommends -t experimental libc6 >/dev/null
apt-get -qq install --no-install-recommends -t sid libjemalloc-dev libgoogle-perftools-dev libmimalloc-dev >/dev/null
(cd bazel-bin/tests/compat/private_server_test.runfiles/farheap && tests/compat/run --mib=32)
(cd bazel-bin/tests/neighbours/neighbours_test.runfiles/farheap && tests/neighbours/neighbours_test.py)
echo "PASS the preload's cases with $(getconf GNU_LIBC_VERSION)"
