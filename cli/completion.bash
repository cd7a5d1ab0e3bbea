# shellcheck shell=bash
# Completes libprof's tools, their flags and event names. Anything else is completed as a file.

_libprof() {
  local typed=${COMP_LINE:0:COMP_POINT} tool=("$1") words
  local current=${typed##*[[:space:]]}
  read -ra words <<<"${typed%"$current"}"
  if [[ ${1##*/} == libprof ]]; then
    if ((${#words[@]} == 1)) || [[ ${words[1]} == help ]]; then
      mapfile -t COMPREPLY < <(compgen -W "$("$1" --list-cmds)" -- "$current")
      return
    fi
    tool+=("${words[1]}")
  fi
  [[ " ${words[*]} " == *" -- "* ]] && return

  if [[ ${words[-1]} == -e || ${words[-1]} == --event ]] && [[ ${tool[-1]} != *trace ]]; then
    # Bash replaces only what follows the last colon or equals sign.
    local event=${current##*[,\{]} name
    local kept=${current%"$2"} before=${current%"$event"}
    while read -r name; do
      name=$before$name
      [[ $name == "$current"* ]] && COMPREPLY+=("${name#"$kept"}")
    done < <("${1%libprof*}libprof-list" --raw-dump 2>/dev/null | tr ' ' '\n')
  elif [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$("${tool[@]}" --list-opts 2>/dev/null)" -- "$current")
  fi
}

complete -o default -F _libprof @COMMANDS@
