# shellcheck shell=bash
# What tools/demo, test, install and package share: finding or installing packages, and running Bazel.
# Sourcing this moves to the root of the checkout.
# shellcheck disable=SC2034  # The lists are for the scripts that source this one.
set -euo pipefail

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."
PATH=$PATH:/usr/sbin:/sbin
source tools/lib/mirror.sh

# Each entry is a Debian package, and what shows it to be there: a program, a module of pkg-config, or a file.
BUILD_PACKAGES=(
  bazel-bootstrap:bazel g++:g++ clang:clang binutils:readelf pkg-config:pkg-config bzip2:bzip2
  libibverbs-dev:libibverbs.pc librdmacm-dev:librdmacm.pc ibverbs-providers:/etc/libibverbs.d
  libfuse3-dev:fuse3.pc fuse3:fusermount3 libsodium-dev:libsodium.pc libisal-dev:libisal.pc
  libgcrypt20-dev:libgcrypt.pc nlohmann-json3-dev:nlohmann_json.pc libfmt-dev:fmt.pc
  libcurl4-openssl-dev:libcurl.pc libsystemd-dev:libsystemd.pc libbpf-dev:libbpf.pc
)
DEMO_PACKAGES=(python3:/usr/bin/python3 sqlite3:sqlite3 time:/usr/bin/time)
DEB_PACKAGES=(dpkg-dev:dpkg-shlibdeps git:git)
TEST_PACKAGES=(
  catch2:catch2.pc clang-format-19:clang-format-19 clang-tidy-19:clang-tidy-19
  golang-go:go shellcheck:shellcheck flake8:/usr/bin/flake8 mypy:/usr/bin/mypy mandoc:mandoc
  cmake:cmake make:make jq:jq procps:ps gdb:gdb strace:strace tmux:tmux default-jdk-headless:javac
  bash-completion:/usr/share/bash-completion/bash_completion etcd-server:etcd fio:fio lintian:lintian
  prometheus:promtool openssl:openssl etcd-client:etcdctl python3-yaml:/usr/lib/python3/dist-packages/yaml
  qemu-system-x86:qemu-system-x86_64 busybox-static:/usr/share/doc/busybox-static cpio:cpio kmod:depmod
  xz-utils:xz zstd:zstd iproute2:rdma ibverbs-utils:ibv_devices libfabric-dev:libfabric.pc
  php-cli:php faketime:faketime fakechroot:fakechroot python3-numpy:/usr/lib/python3/dist-packages/numpy
  libjemalloc-dev:jemalloc.pc libmimalloc-dev:/usr/include/mimalloc.h
  libgoogle-perftools-dev:libtcmalloc_minimal.pc libgc-dev:bdw-gc.pc musl-tools:musl-gcc valgrind:valgrind
  python3-libnbd:/usr/lib/python3/dist-packages/nbd.py libnbd-bin:nbdcopy qemu-utils:qemu-io
)
FULL_TEST_PACKAGES=(
  redis-server:redis-server redis-tools:redis-cli memcached:memcached nodejs:node chromium:chromium
  stress-ng:stress-ng 'libpython3.*-testsuite:/usr/lib/python3.*/test/test_mmap.py' debootstrap:debootstrap
  nginx-light:nginx bubblewrap:bwrap flex:flex bison:bison bc:bc libelf-dev:libelf.pc 'postgresql:/usr/lib/postgresql/*/bin/pgbench'
  'libclang-rt-19-dev:/usr/lib/llvm-19/lib/clang/19/lib/linux/libclang_rt.fuzzer-*.a' clang-19:clang++-19
)
DOWNLOADS=$HOME/.cache/farheap/downloads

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

is_present() {
  case $1 in
    /*) compgen -G "$1" ;;
    *.pc) pkg-config --exists "${1%.pc}" ;;
    *) command -v "$1" ;;
  esac &>/dev/null
}

# need PACKAGE:PROOF...: installs those that are missing.
need() {
  local entry missing=()
  for entry; do is_present "${entry#*:}" || missing+=("${entry%%:*}"); done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    say "going on without these, since there is no apt-get to install them (the names are Debian's): ${missing[*]}"
    return
  fi
  say "installing ${missing[*]}"
  # One broken source fails the update, though the others may have all that is needed.
  as_root "to install packages" sh -fc "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq \
-o DPkg::Lock::Timeout=300 install --no-install-recommends ${missing[*]}" >&2 ||
    die "could not install ${missing[*]}; see apt's message above"
}

# Debian's source package has jemalloc's own archive, so a machine on which only apt works can get it. Bazel
# checks the file, and downloads it itself if it is not there.
fetch_jemalloc() {
  local path sum archive=$DOWNLOADS/jemalloc-5.3.0.tar.bz2
  mkdir -p "$DOWNLOADS"
  [[ ! -e $archive && -x /usr/lib/apt/apt-helper ]] || return 0
  path=$(sed -n 's/^_IN_DEBIAN = "\(.*\)"/\1/p' tools/bazel/jemalloc.bzl)
  sum=$(sed -n 's/^_SHA256 = "\(.*\)"/\1/p' tools/bazel/jemalloc.bzl)
  /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User="$(id -un)" download-file "$(debian_mirror)$path" "$archive.$$" \
    "SHA256:$sum" >&2 || return 0
  mv "$archive.$$" "$archive"
}

# Sets BAZEL_FLAGS, which every build, test and query needs.
configure_bazel() {
  local version
  command -v bazel >/dev/null || die "Bazel is missing; put version 4.2 or later on PATH"
  version=$(bazel --version 2>/dev/null | grep -oP '^bazel \K\d+' || true) # Debian's prints no number.
  BAZEL_FLAGS=(--ui_event_filters=-info --noshow_loading_progress)
  [[ -t 2 ]] || BAZEL_FLAGS+=(--show_progress_rate_limit=30)
  [[ $version != 7 ]] || BAZEL_FLAGS+=(--noenable_bzlmod)
  [[ -z ${FARHEAP_TEST_WERROR-} ]] || BAZEL_FLAGS+=(--config=ci)
  fetch_jemalloc

  # //... would descend into this link if another Bazel, or a copy of the checkout elsewhere, had made it.
  find . -maxdepth 1 -type l -name 'bazel-*' ! -name bazel-bin ! -name bazel-out ! -name bazel-testlogs -delete

  # Bazel's disk cache does not notice a new compiler or system library.
  local cache=$HOME/.cache/farheap/bazel stamp
  stamp=$(g++ --version; getconf GNU_LIBC_VERSION; printf '%s\n' "${BUILD_PACKAGES[@]#*:}" | sed -n 's/\.pc$//p' |
    xargs pkg-config --modversion 2>&1 || true)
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
