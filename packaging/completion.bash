# shellcheck shell=bash
# Completes farheap and memserver, by what their --help lists.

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

  local command=("$1") flag names='' value=
  if [[ ${1##*/} == farheap ]]; then
    if ((cword == 1)); then
      _farheap_offer "--help --version $("$1" --help 2>/dev/null | sed -nE 's/^  ([a-z]+)  .*/\1/p')"
      return
    fi
    command+=("${words[1]}")
  fi
  # Each flag becomes NAME=VALUE, where VALUE names its kind of value and is empty for a switch.
  for flag in $("${command[@]}" --help 2>/dev/null | sed -nE 's/^  (--[a-z-]+) ([A-Z]*).*/\1=\2/p'); do
    names+=" ${flag%%=*}"
    [[ ${flag%%=*} != "$prev" ]] || value=${flag#*=}
  done

  case $value in
    FILE) _filedir ;;
    DIR) _filedir -d ;;
    MODE) _farheap_offer "none copies=2 copies=3 4+2" ;;
    URL)
      if [[ $prev == --etcd ]]; then _farheap_offer http://; else _farheap_offer "rdma:// tcp:// shm:///"; fi
      __ltrim_colon_completions "$cur"
      compopt -o nospace 2>/dev/null
      ;;
    "") if [[ $cur != -* && ${command[1]-} == mount ]]; then _filedir -d; else _farheap_offer "$names"; fi ;;
  esac
} && complete -F _farheap farheap memserver
