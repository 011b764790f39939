#!/usr/bin/env bash
# rename_jemalloc.sh OUTPUT: makes one object of Debian's jemalloc whose names clash with nobody's.
# It loses its C++ operators, which need libstdc++, and its constructor, which slows every small command.
set -euo pipefail

archive=$(gcc -print-file-name=libjemalloc_pic.a)
if [[ ! -f $archive ]]; then
  echo "cannot find libjemalloc_pic.a; install libjemalloc-dev" >&2
  exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(cd "$scratch" && ar x "$archive" && rm jemalloc_cpp.*)
ld -r "$scratch"/*.o -o "$scratch/all"

renames=()
for name in $(nm --defined-only --extern-only "$scratch/all" | awk '$2 == "T" && $3 !~ /^je_/ { print $3 }') \
  mmap munmap madvise pthread_atfork exp log round; do
  renames+=("--redefine-sym=$name=farheap_je_$name")
done
objcopy "${renames[@]}" -R '.init_array*' -R '.rela.init_array*' "$scratch/all" "$1"
