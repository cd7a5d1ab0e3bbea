#!/usr/bin/env bash
# What the cases share. They are run from the top of the checkout.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

ratio() { jq -n "$1 / $2"; }

# The middle one of an odd number of lines, by the number that each starts with.
median() { sort -n | awk '{ line[NR] = $0 } END { print line[(NR + 1) / 2] }'; }

# The median wall time in milliseconds, after a run that warms up.
#
# usage: median_time RUNS 'COMMAND' [HYPERFINE-FLAG...]
median_time() {
  hyperfine -N --warmup 1 --runs "$1" --export-json "$scratch/times.json" "${@:3}" "$2" >/dev/null 2>&1
  jq '.results[0].median * 1000' "$scratch/times.json"
}

# The wall time of one run, which finds nothing cached in its home.
#
# usage: milliseconds COMMAND [ARGUMENT...]
milliseconds() {
  local home start
  home=$(mktemp -d -p "$scratch")
  start=${EPOCHREALTIME/[.,]/}
  HOME=$home "$@" >/dev/null 2>&1 || return
  echo $(((${EPOCHREALTIME/[.,]/} - start) / 1000))
}
