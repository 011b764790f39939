# shellcheck shell=bash
# What tools/demo, test, install and package share: finding or installing packages, and running Bazel.
# Sourcing this moves to the root of the checkout.
# shellcheck disable=SC2034  # The lists are for the scripts that source this one.
set -euo pipefail

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."
PATH=$PATH:/usr/sbin:/sbin

# Each entry is a Debian package, and the program or file that shows it to be there.
BUILD_PACKAGES=(
  bazel-bootstrap:bazel g++:g++ binutils:objcopy
  libibverbs-dev:/usr/include/infiniband/verbs.h librdmacm-dev:/usr/include/rdma/rdma_cma.h
  ibverbs-providers:/etc/libibverbs.d libjemalloc-dev:/usr/include/jemalloc/jemalloc.h
  libfuse3-dev:/usr/include/fuse3/fuse_lowlevel.h fuse3:fusermount3 libsodium-dev:/usr/include/sodium.h
  libisal-dev:/usr/include/isa-l.h libgcrypt20-dev:/usr/include/gcrypt.h
  nlohmann-json3-dev:/usr/include/nlohmann/json.hpp libfmt-dev:/usr/include/fmt/core.h
  libcurl4-openssl-dev:/usr/include/x86_64-linux-gnu/curl/curl.h libsystemd-dev:/usr/include/systemd/sd-daemon.h
  libbpf-dev:/usr/include/bpf/libbpf.h clang-16:clang-16
)
DEMO_PACKAGES=(python3:/usr/bin/python3 sqlite3:sqlite3 time:/usr/bin/time)
DEB_PACKAGES=(dpkg-dev:dpkg-shlibdeps)
TEST_PACKAGES=(
  catch2:/usr/include/catch2/catch.hpp clang-format-16:clang-format-16 clang-tidy-16:clang-tidy-16
  golang-go:go shellcheck:shellcheck flake8:/usr/bin/flake8 mypy:/usr/bin/mypy mandoc:mandoc
  git:git pkg-config:pkg-config cmake:cmake make:make jq:jq procps:ps gdb:gdb strace:strace tmux:tmux
  openjdk-17-jdk-headless:javac libclang-rt-16-dev:/usr/lib/llvm-16/lib/clang/16/lib/linux/libclang_rt.fuzzer-x86_64.a
  bash-completion:/usr/share/bash-completion/bash_completion etcd-server:etcd fio:fio lintian:lintian
  prometheus:promtool openssl:openssl etcd-client:etcdctl python3-yaml:/usr/lib/python3/dist-packages/yaml
  qemu-system-x86:qemu-system-x86_64 busybox-static:/usr/share/doc/busybox-static cpio:cpio kmod:depmod
  xz-utils:xz zstd:zstd iproute2:rdma ibverbs-utils:ibv_devices libfabric-dev:/usr/include/rdma/fabric.h
  php-cli:php faketime:faketime fakechroot:fakechroot python3-numpy:/usr/lib/python3/dist-packages/numpy
  libjemalloc2:/usr/lib/x86_64-linux-gnu/libjemalloc.so.2 libmimalloc2.0:/usr/lib/x86_64-linux-gnu/libmimalloc.so.2
  libtcmalloc-minimal4:/usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4 libgc-dev:/usr/include/gc.h
)
FULL_TEST_PACKAGES=(
  redis-server:redis-server redis-tools:redis-cli memcached:memcached nodejs:node
  stress-ng:stress-ng libpython3.11-testsuite:/usr/lib/python3.11/test/test_mmap.py debootstrap:debootstrap
  nginx-light:nginx libelf1:/usr/lib/x86_64-linux-gnu/libelf.so.1 bubblewrap:bwrap
  flex:flex bison:bison bc:bc libelf-dev:/usr/include/libelf.h
)

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

# as_root REASON COMMAND...
as_root() {
  if ((EUID == 0)); then
    "${@:2}"
    return
  fi
  command -v sudo >/dev/null || die "root is needed $1, and there is no sudo; as root, run: ${*:2}"
  say "using sudo $1"
  sudo "${@:2}"
}

# need PACKAGE:PROOF...: installs those that are missing.
need() {
  local entry missing=()
  for entry; do
    [[ ${entry#*:} == /* && -e ${entry#*:} ]] || command -v "${entry#*:}" >/dev/null || missing+=("${entry%%:*}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null ||
    die "these are missing, and there is no apt-get; install them (the names are Debian 12's): ${missing[*]}"
  say "installing ${missing[*]}"
  # One broken source fails the update, though the others may have all that is needed.
  as_root "to install packages" sh -c "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq \
-o DPkg::Lock::Timeout=300 install --no-install-recommends ${missing[*]}" >&2 ||
    die "could not install ${missing[*]}; see apt's message above"
}

# Sets BAZEL_FLAGS, which every build, test and query needs.
configure_bazel() {
  local version
  version=$(bazel --version 2>/dev/null | grep -oP '^bazel \K\d+' || true) # Debian's prints no number.
  ((${version:-4} <= 7)) || die "Bazel $version cannot build offline; put Bazel 4 to 7 first on PATH"
  BAZEL_FLAGS=(--ui_event_filters=-info --noshow_loading_progress)
  [[ -t 2 ]] || BAZEL_FLAGS+=(--show_progress_rate_limit=30)
  ((${version:-4} < 7)) || BAZEL_FLAGS+=(--noenable_bzlmod)

  # //... would descend into this link if another Bazel, or a copy of the checkout elsewhere, had made it.
  find . -maxdepth 1 -type l -name 'bazel-*' ! -name bazel-bin ! -name bazel-out ! -name bazel-testlogs -delete

  # Bazel's disk cache does not notice a new compiler or system library.
  local cache=$HOME/.cache/farheap/bazel stamp
  stamp=$(g++ --version; stat -c '%n %Y' /usr/include/stdio.h; printf '%s\n' "${BUILD_PACKAGES[@]#*:}" |
    grep '^/usr/include/' | xargs stat -c '%n %Y')
  [[ ! -e $cache/system || $(<"$cache/system") == "$stamp" ]] || rm -rf "$cache"
  mkdir -p "$cache"
  echo "$stamp" >"$cache/system"
}

# Leaves the product in bazel-bin/dist.
build_product() {
  configure_bazel
  say "building; the first time, this takes a few minutes"
  bazel build "${BAZEL_FLAGS[@]}" --show_result=0 //:dist >&2 ||
    die "the build failed; see the message above"
}
