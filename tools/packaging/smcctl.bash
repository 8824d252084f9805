# Bash completion for smcctl. Commands and flags come from its own help.
# shellcheck shell=bash

_smcctl_offer() { mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}"); }

_smcctl_files() {
  compopt -o filenames 2> /dev/null
  _smcctl_offer -f
}

# Prints the index of the program in `smcctl run ...`, if it has been reached.
_smcctl_program_index() {
  local i
  for ((i = 2; i <= COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      --) ((i < COMP_CWORD)) && echo $((i + 1)) && return ;;
      --summary | --help | -h) ;;
      -*) if [[ ${COMP_WORDS[i + 1]-} == = ]]; then ((i += 2)); else ((i++)); fi ;;
      *) echo "$i" && return ;;
    esac
  done
}

_smcctl() {
  local smcctl=${1/#\~/$HOME} command=${COMP_WORDS[1]} previous=$3 program=
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _smcctl_offer -W "--help --version $("$smcctl" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')"
    return
  fi

  [[ $command == run ]] && program=$(_smcctl_program_index)
  if [[ -n $program ]]; then
    if declare -F _command_offset > /dev/null; then
      _command_offset "$program"
    elif ((COMP_CWORD == program)); then
      _smcctl_offer -c
    else
      _smcctl_files
    fi
    return
  fi

  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  case $previous in
    --upgrade) _smcctl_offer -W "auto eager off" ;;
    --log) _smcctl_offer -W "off error info debug" ;;
    --key-file | --shared-dir) _smcctl_files ;;
    -p | --pid) _smcctl_offer -W "$(cd /proc && echo [0-9]*)" ;;
    *)
      if [[ $2 == -* ]]; then
        _smcctl_offer -W "$("$smcctl" "$command" --help 2> /dev/null |
          sed -n 's/^  \(-.,\)\?\(--[a-z-]\+\).*/\2/p')"
      elif [[ $command == keygen ]]; then
        _smcctl_files
      fi
      ;;
  esac
}

complete -F _smcctl smcctl
