#!/usr/bin/env bash
# Sets the output `base` to the commit to compare with, but only if evals may run and some should.
# Sets `every-suite` if they run whether or not they have changed.
# shellcheck source=xtask/action/common.sh
. "$(dirname "$0")/common.sh"

skip() {
  echo "::notice::$1"
  printf '\n### testbay\n\n%s\n' "$1" >> "$GITHUB_STEP_SUMMARY"
  exit 0
}

# An eval is a prompt and scripts, which run beside the model's key. So it must come from someone with write access.
case $GITHUB_EVENT_NAME in
  pull_request | pull_request_target)
    [ "$HEAD_REPOSITORY" = "$GITHUB_REPOSITORY" ] ||
      skip "No evals ran, as this pull request is from a fork. To run them, review it and push it to a branch here."
    ;;
  push | merge_group | schedule | workflow_dispatch) ;;
  *) skip "No evals ran, as this kind of event may have checked out a stranger's files." ;;
esac
[ "$SECRET_SOURCE" != Dependabot ] || skip "No evals ran, as Dependabot's changes do not get the model's key."

commit_of() {
  git rev-parse --verify --quiet --end-of-options "$1^{commit}"
}

if [ -n "$BASE" ]; then
  base=$BASE
elif [ -n "${GITHUB_BASE_REF:-}" ]; then
  base=origin/$GITHUB_BASE_REF
elif [ "$GITHUB_EVENT_NAME" = merge_group ]; then
  base=$QUEUE_BASE
elif [ "$GITHUB_EVENT_NAME" = push ] && commit_of "$BEFORE_PUSH" > /dev/null; then
  base=$BEFORE_PUSH
else
  base=origin/$DEFAULT_BRANCH
fi
if ! base=$(commit_of "$base") || ! base=$(git merge-base "$base" HEAD); then
  fail "The base revision is not in this checkout; give actions/checkout fetch-depth: 0, or correct the input base."
fi
is_head=false
[ "$base" != "$(git rev-parse HEAD)" ] || is_head=true
base=$(git rev-parse --short "$base")

run_every_suite() {
  printf 'base=%s\nevery-suite=true\n' "$base" >> "$GITHUB_OUTPUT"
  exit 0
}

# With the base checked out nothing has changed, and the job would pass without having run anything.
case $GITHUB_EVENT_NAME in
  schedule | workflow_dispatch) if [ -z "$BASE" ] || "$is_head"; then run_every_suite; fi ;;
  push) if "$is_head" && [ "${GITHUB_REF_NAME:-}" = "$DEFAULT_BRANCH" ]; then run_every_suite; fi ;;
  *) ! "$is_head" || fail "The checkout is the base itself, so no change would be tested; check out the pull request's head, or correct the input base." ;;
esac

select_suites
plan=$(testbay run --dry-run --format json --changed-since "$base" "${selection[@]}") || true
if grep -q '^  "suites": \[\]' <<< "$plan"; then
  skip "No evals ran, as no skill that has any has changed since $base."
fi
# A suite that cannot run is reported by the run itself, beside the results of the others.
echo "base=$base" >> "$GITHUB_OUTPUT"
