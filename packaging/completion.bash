# shellcheck shell=bash
# Completes farheap and memserver.

# Each flag is listed as NAME=VALUE, where VALUE names its kind of value and is empty for a switch.
# begin flags: written by tools/manual/generate
_farheap_commands="run attach detach survey mount status top resize fetch host drain doctor bench"
declare -gA _farheap_flags=(
  [run]="
    --local=SIZE
    --pool=NAME
    --max-stall=PERCENT
    --min=SIZE
    --weight=N
    --host=PATH
    --server=URL
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --redundancy=MODE
    --encrypt=
    --no-encrypt=
    --spill-dir=DIR
    --patience=SECONDS
    --assume-no-pinning=
    --assume-no-refused-facilities=
    --preload-only=
    --misses-only=
    --fetch-before-dump=
    --stats=FILE
    --log=FILE
    --metrics=HOST:PORT
  "
  [attach]="
    --local=SIZE
    --pool=NAME
    --max-stall=PERCENT
    --min=SIZE
    --weight=N
    --host=PATH
    --server=URL
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --redundancy=MODE
    --encrypt=
    --no-encrypt=
    --spill-dir=DIR
    --patience=SECONDS
    --assume-no-pinning=
    --assume-no-refused-facilities=
    --preload-only=
    --misses-only=
    --fetch-before-dump=
    --stats=FILE
    --log=FILE
    --metrics=HOST:PORT
  "
  [detach]="
  "
  [survey]="
    --json=
    --seconds=N
  "
  [mount]="
    --size=SIZE
    --mode=OCTAL
    --allow-other=
    --foreground=
    --log=FILE
    --server=URL
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --redundancy=MODE
    --encrypt=
    --no-encrypt=
    --spill-dir=DIR
    --patience=SECONDS
  "
  [status]="
    --json=
    --pools=
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
  "
  [top]="
    --interval=SECONDS
    --count=N
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
  "
  [resize]="
    --local=SIZE
  "
  [fetch]="
    --resume=
  "
  [host]="
    --socket=PATH
    --group=NAME
    --pool=NAME=SIZE
    --metrics=HOST:PORT
    --config=FILE
  "
  [drain]="
    --timeout=SECONDS
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
  "
  [doctor]="
    --json=
    --server=URL
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
  "
  [bench]="
    --server=URL
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
    --key-file=FILE
    --traffic-class=BYTE
    --source-address=IP
    --redundancy=MODE
    --encrypt=
    --no-encrypt=
    --spill-dir=DIR
    --patience=SECONDS
    --size=SIZE
    --pattern=NAME
    --seconds=SECONDS
    --json=
  "
  [memserver]="
    --listen=URL
    --capacity=SIZE
    --key-file=FILE
    --insecure=
    --quota=SIZE
    --grace=SECONDS
    --metrics=HOST:PORT
    --etcd=URL
    --etcd-cacert=FILE
    --etcd-cert=FILE
    --etcd-key=FILE
    --etcd-user=NAME
    --etcd-password-file=FILE
    --advertise=URL
    --version=
  "
)
# end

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

  local command=memserver flag names=--help value=
  if [[ ${1##*/} == farheap ]]; then
    if ((cword == 1)); then
      _farheap_offer "--help --version $_farheap_commands"
      return
    fi
    command=${words[1]}
  fi
  for flag in ${_farheap_flags[$command]-}; do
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
    "") if [[ $cur != -* && $command == mount ]]; then _filedir -d; else _farheap_offer "$names"; fi ;;
  esac
} && complete -F _farheap farheap memserver
