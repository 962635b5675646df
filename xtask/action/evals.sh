#!/usr/bin/env bash
# Compares the changed skills with the base, and writes the job summary and the HTML report.
# shellcheck source=xtask/action/common.sh
. "$(dirname "$0")/common.sh"

# Enough for a week of pushes to reuse, and few enough that the cache stays small.
runs_kept=30

newest_run() {
  testbay report --format json 2> /dev/null | grep -m 1 '"run_id"' || true
}

# At the base itself there is no older skill, so each is compared with having none.
comparison=()
[ "$(git rev-parse "$BASE")" = "$(git rev-parse HEAD)" ] || comparison=(--skills-from "$BASE" --no-ablate)
[ -n "$EVERY_SUITE" ] || comparison+=(--changed-since "$BASE")
select_suites
earlier=$(newest_run)

# The output quotes evals and agents, and the runner must take none of it for a workflow command.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
"$installed/bin/testbay" run ${comparison[@]+"${comparison[@]}"} --fail-on-regression --reuse --keep none \
  "--repetitions=$REPETITIONS" "--budget=$BUDGET" "${selection[@]}" 2>&1 &
run=$!
# A cancelled run must stop spending, and save what it has. A second signal would end it before that.
trap 'trap "" INT TERM; kill -TERM "$run" 2> /dev/null || true' INT TERM
status=0
wait "$run" || status=$?
while kill -0 "$run" 2> /dev/null; do wait "$run" || status=$?; done
printf '\n::%s::\n' "$token"

# If this run never started, the newest is one from the cache, whose verdict is about other changes.
if [ "$(newest_run)" = "$earlier" ]; then
  printf '\n### testbay\n\nThe evals could not start; the log says why.\n' >> "$GITHUB_STEP_SUMMARY"
  fail "The evals could not start; the log says why."
fi
testbay report --format markdown >> "$GITHUB_STEP_SUMMARY"
testbay report --output "$installed/report.html"
echo "report=$installed/report.html" >> "$GITHUB_OUTPUT"
testbay clean --quiet --keep "$runs_kept" > /dev/null
exit "$status"
