# shellcheck shell=bash
# Lays out the files that tools/install and tools/package put in place. Needs a built bazel-bin/dist.

product_version() { bazel-bin/dist/bin/farheap --version | grep -oP '\d+\.\d+\.\d+' | head -n 1; }

# stage PREFIX LIBDIR: LIBDIR is relative to PREFIX. No file records PREFIX, so the tree can be moved.
stage() {
  local prefix=$1 lib=$1/$2 dist=bazel-bin/dist version up template page
  version=$(product_version)
  up=$(realpath -ms --relative-to="/$2" /)

  install -D -m 755 -t "$prefix/bin" "$dist"/bin/{farheap,memserver}
  install -D -m 755 -t "$prefix/libexec/farheap" "$dist/libexec/farheap/farheap-pager"
  install -D -m 644 -t "$prefix/include" "$dist"/include/farheap.{h,hpp}
  install -D -m 644 -t "$lib" "$dist"/lib/libfarheap_{preload,glibc}.so
  install -m 644 "$dist/lib/libfarheap.so" "$lib/libfarheap.so.$version"
  ln -sf "libfarheap.so.$version" "$lib/libfarheap.so.0"
  ln -sf libfarheap.so.0 "$lib/libfarheap.so"

  install -d "$lib/pkgconfig" "$lib/cmake/farheap"
  for template in pkgconfig/farheap.pc cmake/farheap/farheap-config{,-version}.cmake; do
    sed -e "s|@VERSION@|$version|g" -e "s|@LIBDIR@|$2|g" -e "s|@LIBDIR_TO_PREFIX@|$up|g" \
      "packaging/library/${template##*/}.in" >"$lib/$template"
  done

  for page in packaging/man/*; do install -D -m 644 -t "$prefix/share/man/man${page##*.}" "$page"; done
  install -D -m 644 packaging/completion.bash "$prefix/share/bash-completion/completions/farheap"
  ln -sf farheap "$prefix/share/bash-completion/completions/memserver"
  install -D -m 644 -t "$prefix/share/doc/farheap" README.md CHANGELOG.md
  install -d "$prefix/share/doc/farheap/docs"
  cp -r docs/{guide,reference,internals} "$prefix/share/doc/farheap/docs/"
}
