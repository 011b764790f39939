#!/usr/bin/env bash
# Installs from a clone of this work tree, deletes the clone, moves what was installed, and uses it.
source tests/support/harness.sh
source tests/packaging/check_tree.sh

git init -q --bare "$SCRATCH/origin.git"
snapshot=(git --git-dir "$SCRATCH/origin.git" --work-tree . -c user.name=test -c user.email=test@example.org)
"${snapshot[@]}" add --all
"${snapshot[@]}" -c commit.gpgsign=false commit -q --no-verify -m snapshot
git clone -q "file://$SCRATCH/origin.git" "$SCRATCH/clone"

status=0
(cd "$SCRATCH" && clone/tools/install "a prefix") || status=$?
(cd "$SCRATCH/clone" && bazel clean --expunge 2>/dev/null) || true
rm -rf "$SCRATCH/clone"
((status == 0)) || fail "tools/install exited with status $status"
for file in bin/{farheap,memserver} lib/libfarheap{,_preload}.so include/farheap.{h,hpp} lib/pkgconfig/farheap.pc; do
  [[ -f "$SCRATCH/a prefix/$file" ]] || fail "$file was not installed"
done

mv "$SCRATCH/a prefix" "$SCRATCH/moved"
builds_and_pages "$SCRATCH/moved" lib
