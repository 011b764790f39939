#!/usr/bin/env bash
# A job of release 0.2.0 pages to this tree's memserver, and a job of this tree to 0.2.0's, over shm and TCP.
# It then does the same over Soft-RoCE, in the test VM.
#
# It builds 0.2.0 from the git history, once, and keeps the result under ~/.cache/farheap. To build nothing, name
# built trees: FARHEAP_TEST_OLD_DIST for 0.2.0, and FARHEAP_DIST for this one.
source tests/support/harness.sh
source tools/lib/setup.sh

RELEASE=0.2.0
COMMIT=e053b6825ed4e96baf3c31d90d175b115c0a73cf
CACHED=${XDG_CACHE_HOME:-$HOME/.cache}/farheap/releases/$COMMIT

build_release() {
  local status=0 partial
  mkdir -p "$SCRATCH/source" "${CACHED%/*}"
  git archive "$COMMIT" | tar -x -C "$SCRATCH/source"
  need "${BUILD_PACKAGES[@]}" libssl-dev:libssl.pc libjemalloc-dev:jemalloc.pc # The release uses these too.
  FARHEAP_TEST_WERROR='' configure_bazel
  # Not by the release's own tools/install, which would empty the build cache that this tree shares with it.
  say "building release $RELEASE, once; this takes a few minutes"
  (cd "$SCRATCH/source" && bazel build "${BAZEL_FLAGS[@]}" --show_result=0 //:dist &&
    cp -rL --preserve=mode bazel-bin/dist "$SCRATCH/release" && chmod -R u+w "$SCRATCH/release") || status=$?
  (cd "$SCRATCH/source" && bazel clean --expunge 2>/dev/null) || true
  ((status == 0)) || fail "release $RELEASE did not build; see Bazel's message above"
  # The rename keeps an interrupted copy out of the cache. It fails if another run was first.
  partial=$(mktemp -d "$CACHED.XXXXXX")
  cp -a "$SCRATCH/release"/{bin,lib,libexec} "$partial"
  mv -T "$partial" "$CACHED" 2>/dev/null || rm -rf "$partial"
}

# pages CLIENT_TREE SERVER_TREE URL
pages() {
  local stats=$SCRATCH/stats.json key
  rm -f "$stats"
  MEMSERVER=$2/bin/memserver start_memserver "$3" --capacity 128M --key-file "$SCRATCH/key"
  "$1/bin/farheap" run --local 8M --server "$MEMSERVER_URL" --key-file "$SCRATCH/key" --stats "$stats" \
    "${RUN_FLAGS[@]}" -- sort -S 1G "$SCRATCH/lines" | cmp - "$SCRATCH/sorted" ||
    fail "$1's job on $2's server at $3 failed, or sorted wrongly"
  for key in pages_written pages_fetched; do
    (($(statistic "$stats" $key) > 1000)) || fail "the job has too few $key: $(<"$stats")"
  done
  "$1/bin/farheap" drain --timeout 60 --key-file "$SCRATCH/key" "$MEMSERVER_URL" >/dev/null ||
    fail "$1's drain failed on $2's server at $3"
  stop_memserver "$MEMSERVER_PID"
}

require_userfaultfd
require_memlock
old=${FARHEAP_TEST_OLD_DIST:-$CACHED}
if [[ -z ${FARHEAP_TEST_OLD_DIST-} && ! -d $CACHED ]]; then
  git cat-file -e "$COMMIT^{commit}" 2>/dev/null || skip "this clone lacks the commit of release $RELEASE"
  grep -qx VERSION_CODENAME=bookworm /etc/os-release || skip "release $RELEASE builds only on Debian 12"
  build_release
fi
[[ $("$old/bin/farheap" --version) == "farheap $RELEASE" ]] || fail "$old does not hold release $RELEASE"
if [[ -z ${FARHEAP_DIST-} ]]; then
  need "${BUILD_PACKAGES[@]}"
  build_product
fi

(umask 077 && head -c 24 /dev/urandom | base64 >"$SCRATCH/key")
head -c 15M /dev/urandom | base64 -w 1000 >"$SCRATCH/lines"
sort "$SCRATCH/lines" >"$SCRATCH/sorted"
urls=("shm://$SCRATCH/socket" tcp://127.0.0.1:0)
[[ -z ${FARHEAP_TEST_VM-} ]] || urls=("rdma://$FARHEAP_TEST_RDMA_ADDRESS:0")
for url in "${urls[@]}"; do
  pages "$old" "$DIST" "$url"
  echo "PASS a job of $RELEASE pages to this memserver over ${url%%:*}"
  pages "$DIST" "$old" "$url"
  echo "PASS a job of this tree pages to the memserver of $RELEASE over ${url%%:*}"
done
[[ ${FARHEAP_TEST_VM-} ]] ||
  tools/vm-run --kernel 6.12 -- env FARHEAP_TEST_OLD_DIST="$old" FARHEAP_DIST="$DIST" "$0"
