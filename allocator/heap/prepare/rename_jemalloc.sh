#!/usr/bin/env bash
# rename_jemalloc.sh DETACH_TLS OUTPUT: makes one object of Debian's jemalloc whose names clash with nobody's.
# It loses its C++ operators, which need libstdc++, and its constructor, which slows every small command.
# The program DETACH_TLS takes its state out of thread-local storage.
set -euo pipefail

archive=$(gcc -print-file-name=libjemalloc_pic.a)
if [[ ! -f $archive ]]; then
  echo "cannot find libjemalloc_pic.a; install libjemalloc-dev" >&2
  exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(cd "$scratch" && ar x "$archive" && rm jemalloc_cpp.*)
ld -r -u farheap_thread_state_stubs "$scratch"/*.o -o "$scratch/all"

# DETACH_TLS adds calls, and a call overwrites whatever a function keeps below its stack pointer.
objdump -dr --no-show-raw-insn "$scratch/all" | awk '
  /^[0-9a-f]+ <.*>:$/ { name = $2 }
  /R_X86_64_GOTTPOFF/ { uses_tls[name] = 1 }
  /-0x[0-9a-f]+\(%rsp/ { below[name] = 1 }
  /mov +%rsp,%rbp/ { has_frame[name] = 1 }
  /\tcall/ { calls[name] = 1 }
  END {
    for (name in uses_tls) if (below[name] || (has_frame[name] && !calls[name])) {
      print "cannot use this jemalloc: " name " may keep data in the red zone; use that of Debian 12"
      exit 1
    }
  }' >&2
"$1" "$scratch/all"

renames=()
for name in $(nm --defined-only --extern-only "$scratch/all" | awk '$2 == "T" && $3 !~ /^je_/ { print $3 }') \
  mmap munmap madvise syscall sched_yield pthread_atfork exp log round; do
  renames+=("--redefine-sym=$name=farheap_je_$name")
done
objcopy "${renames[@]}" --rename-section .tdata=farheap_thread_image,alloc,load,readonly,data,contents \
  -R '.init_array*' -R '.rela.init_array*' "$scratch/all" "$2"
