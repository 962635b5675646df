#!/usr/bin/env bash
# Annotates the pull request with the lint's findings. It runs none of the files, so a fork's are safe.
# shellcheck source=xtask/action/common.sh
. "$(dirname "$0")/common.sh"

case $LINT in
  lint | lint-scratch) ;;
  none) exit 0 ;;
  *) fail "The input lint must be lint, lint-scratch or none." ;;
esac
split_lines "$PATHS"
testbay "$LINT" --format github -- ${lines[@]+"${lines[@]}"}
