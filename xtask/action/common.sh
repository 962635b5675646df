# shellcheck shell=bash disable=SC2034 # The steps use these variables.
# What the action's steps share. macOS runners have bash 3.2.
set -euo pipefail

installed=$RUNNER_TEMP/testbay

testbay() {
  "$installed/bin/testbay" "$@"
}

# Only for fixed text: the runner would obey a workflow command in it.
fail() {
  echo "::error::$1"
  exit 1
}

# Sets the array `lines` to the lines of $1 that are not empty.
split_lines() {
  local line
  lines=()
  while IFS= read -r line; do
    line=${line%$'\r'}
    if [ -n "$line" ]; then lines+=("$line"); fi
  done <<< "$1"
}

# Sets the array `selection` to the arguments that choose the agent, and the suites that changed since $1.
select_changed() {
  split_lines "$SUITES"
  selection=(--changed-since "$1" ${AGENT:+"--agent=$AGENT"} ${MODEL:+"--model=$MODEL"} -- ${lines[@]+"${lines[@]}"})
}

# Runs a command whose output quotes evals or agents, so that the runner takes none of it for a workflow command.
without_workflow_commands() {
  local token status=0
  token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  echo "::stop-commands::$token"
  "$@" 2>&1 || status=$?
  printf '\n::%s::\n' "$token"
  return "$status"
}
