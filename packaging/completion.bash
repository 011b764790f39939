# shellcheck shell=bash
# Completes farheap and memserver. Commands and flags come from --help, so they are those of the installed version.

_farheap_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur"); }

_farheap() {
  # shellcheck disable=SC2034  # _init_completion sets them all.
  local cur prev words cword split index
  _init_completion -s -n : || return

  for ((index = 2; index < COMP_CWORD; index++)); do
    if [[ ${COMP_WORDS[1]} == run && ${COMP_WORDS[index]} == -- ]]; then
      _command_offset $((index + 1))
      return
    fi
  done

  local program=("$1")
  if [[ ${1##*/} == farheap ]]; then
    if ((cword == 1)); then
      _farheap_offer "--help --version $("$1" --help | sed -n 's/^  \([a-z]\+\)   *[A-Za-z].*/\1/p')"
      return
    fi
    program+=("${words[1]}")
  fi

  case $prev in
    --key-file | --stats | --log) _filedir ;;
    --spill-dir) _filedir -d ;;
    --redundancy) _farheap_offer "none copies=2 copies=3 4+2" ;;
    --server | --listen)
      _farheap_offer "rdma:// tcp:// shm:///"
      __ltrim_colon_completions "$cur"
      compopt -o nospace 2>/dev/null
      ;;
    *)
      if [[ $cur != -* && ${program[1]-} == mount ]]; then
        _filedir -d
      elif [[ $cur == -* || $prev != --* ]]; then
        _farheap_offer "$("${program[@]}" --help 2>/dev/null | grep -oP '^ +(-\w, )?\K--[a-z][a-z-]*')"
      fi
      ;;
  esac
} && complete -F _farheap farheap memserver
