#!/usr/bin/env bash
# Compares the changed skills with the base, and writes the job summary and the HTML report.
# shellcheck source=xtask/action/common.sh
. "$(dirname "$0")/common.sh"

# Enough for a week of pushes to reuse, and few enough that the cache stays small.
runs_kept=30

newest_run() {
  testbay report --format json 2> /dev/null | grep -m 1 '"run_id"' || true
}

earlier=$(newest_run)
status=0
select_changed "$BASE"
without_workflow_commands testbay run --skills-from "$BASE" --no-ablate --fail-on-regression --reuse --keep none \
  "--repetitions=$REPETITIONS" "--budget=$BUDGET" "${selection[@]}" || status=$?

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
