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

# Sets the array `selection` to the arguments that choose the agent and the suites.
select_suites() {
  split_lines "$SUITES"
  selection=(${AGENT:+"--agent=$AGENT"} ${MODEL:+"--model=$MODEL"} -- ${lines[@]+"${lines[@]}"})
}
