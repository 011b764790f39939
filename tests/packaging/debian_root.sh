# shellcheck shell=bash
source tools/lib/mirror.sh

# debian_root SUITE PACKAGES: prints the path of a minimal root with those packages, which are separated by
# commas. It is made once, and must not be changed.
debian_root() {
  local root
  root=${XDG_CACHE_HOME:-$HOME/.cache}/farheap/root-$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -d $root ]]; then
    mkdir -p "$root.new"
    # In a mount namespace of its own, so that nothing stays mounted in the root if it is interrupted.
    unshare --mount debootstrap --variant=minbase --include="$2" "$1" "$root.new" "$(debian_mirror)" >"$SCRATCH/log" ||
      { rm -rf --one-file-system "$root.new"; fail "debootstrap: $(tail -n 3 "$SCRATCH/log")" >&2; }
    mv "$root.new" "$root"
  fi
  echo "$root"
}
