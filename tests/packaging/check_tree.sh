# shellcheck shell=bash
# Checks that hold for every installed tree, whether tools/install or the package made it.

# builds_and_pages PREFIX LIBDIR
builds_and_pages() {
  local flags program
  flags=$(PKG_CONFIG_PATH=$1/$2/pkgconfig pkg-config --cflags --libs farheap)
  # shellcheck disable=SC2086  # The flags are several words.
  cc -Wall -Werror tests/packaging/use_library.c $flags -o "$SCRATCH/by-pkg-config"
  readelf -d "$SCRATCH/by-pkg-config" | grep -F '[libfarheap.so.0]' >/dev/null || fail "the soname has no version"
  cmake -S tests/packaging -B "$SCRATCH/cmake" -DCMAKE_PREFIX_PATH="$1" >/dev/null
  cmake --build "$SCRATCH/cmake" >/dev/null
  echo "PASS a C program builds with pkg-config and with CMake"
  cmake -S tests/packaging -B "$SCRATCH/cmake-cxx" -DCMAKE_PREFIX_PATH="$1" -DWITH_CXX=ON >/dev/null
  cmake --build "$SCRATCH/cmake-cxx" >/dev/null
  echo "PASS the CMake target asks for the C++ standard that it needs"

  if ! may_use_userfaultfd; then
    echo "SKIP paging: this user may not use userfaultfd"
    return
  fi
  kernel_sees_pinning || local -x FARHEAP_ASSUME_NO_PINNING=1
  local -x FARHEAP_LOCAL=8M FARHEAP_STATS=$SCRATCH/stats
  for program in "$SCRATCH/by-pkg-config" "$SCRATCH/cmake/use_library"; do
    "$program" || fail "$program exited with status $?"
    paged
  done
  echo "PASS it pages"

  head -c 15M /dev/urandom | base64 -w 1000 >"$SCRATCH/lines"
  sort "$SCRATCH/lines" >"$SCRATCH/sorted"
  "$1/bin/farheap" run -- sort -S 1G "$SCRATCH/lines" | cmp - "$SCRATCH/sorted"
  paged
  LD_PRELOAD=$1/$2/libfarheap_preload.so sort -S 1G "$SCRATCH/lines" | cmp - "$SCRATCH/sorted"
  paged
  echo "PASS sort pages under farheap run, and under the preload alone"
}

paged() {
  require_paging "$SCRATCH/stats"
  rm "$SCRATCH/stats"
}
