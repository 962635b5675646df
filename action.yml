name: testbay
description: Lint agent skills, and compare the evals of each changed skill with the base branch.
inputs:
  paths:
    description: The files or folders to lint, one on each line.
    default: "."
  lint:
    description: "`lint` for every rule, `lint-scratch` for those about temp files, or `none`."
    default: lint
  suites:
    description: The folders whose evals to run if they changed, one on each line. By default none run.
    default: ""
  budget:
    description: The most US dollars to spend on one run of the evals, or `none`.
    default: "5"
  repetitions:
    description: How often to try each case, with the skill as it is and as it was.
    default: "5"
  agent:
    description: The agent. By default it is the manifest's, or the first that is installed and has a key.
    default: ""
  model:
    description: The agent's model.
    default: ""
  base:
    description: The revision to compare with. By default it is the base of the pull request or merge queue, or the commit before a push.
    default: ""
  name:
    description: Names the uploaded report and the cache. Each use of the action in one workflow needs its own.
    default: testbay-report
  output-root:
    description: The folder of runs, if the manifest sets `output_root`.
    default: .testbay
  download-url:
    description: The URL of a folder with testbay's archives. By default it is the release of this action's version.
    default: ""
outputs:
  report:
    description: The path of the HTML report, if evals ran.
    value: ${{ steps.evals.outputs.report }}
runs:
  using: composite
  steps:
    - name: Install testbay
      id: install
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        DOWNLOAD_URL: ${{ inputs.download-url }}
      run: bash "$GITHUB_ACTION_PATH/xtask/action/install.sh"
    - name: Lint
      shell: bash
      env:
        LINT: ${{ inputs.lint }}
        PATHS: ${{ inputs.paths }}
      run: bash "$GITHUB_ACTION_PATH/xtask/action/lint.sh"
    # From here on the steps run even if the lint had findings, so that one push shows both results.
    - name: Find changed suites
      id: plan
      if: ${{ !cancelled() && steps.install.outcome == 'success' && inputs.suites != '' }}
      shell: bash
      env:
        SUITES: ${{ inputs.suites }}
        AGENT: ${{ inputs.agent }}
        MODEL: ${{ inputs.model }}
        BASE: ${{ inputs.base }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
        SECRET_SOURCE: ${{ github.secret_source }}
        BEFORE_PUSH: ${{ github.event.before }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: bash "$GITHUB_ACTION_PATH/xtask/action/plan.sh"
    - name: Set up the sandbox
      id: sandbox
      if: ${{ !cancelled() && steps.plan.outputs.base != '' }}
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/xtask/action/sandbox.sh"
    - name: Restore earlier runs
      if: ${{ !cancelled() && steps.sandbox.outcome == 'success' }}
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: |
          ${{ inputs.output-root }}/run-*/run.json
          ${{ inputs.output-root }}/run-*/cells/*/*/*/*.json
          ${{ inputs.output-root }}/run-*/cells/*/*/*/events.jsonl
          ${{ inputs.output-root }}/run-*/cells/*/*/*/answer.txt
          ${{ inputs.output-root }}/run-*/cells/*/*/*/prompt.md
          ${{ inputs.output-root }}/run-*/cells/*/*/*/changes.patch
          ${{ inputs.output-root }}/run-*/cells/*/*/*/logs/agent.stdout
        key: ${{ inputs.name }}/${{ runner.os }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ inputs.name }}/${{ runner.os }}/
    - name: Run the evals
      id: evals
      if: ${{ !cancelled() && steps.sandbox.outcome == 'success' }}
      shell: bash
      env:
        SUITES: ${{ inputs.suites }}
        AGENT: ${{ inputs.agent }}
        MODEL: ${{ inputs.model }}
        BASE: ${{ steps.plan.outputs.base }}
        EVERY_SUITE: ${{ steps.plan.outputs.every-suite }}
        BUDGET: ${{ inputs.budget }}
        REPETITIONS: ${{ inputs.repetitions }}
      # The runner signals only this shell when the job is cancelled.
      run: exec bash "$GITHUB_ACTION_PATH/xtask/action/evals.sh"
    # Even a cancelled run has trials that were paid for. Any pull request can read the cache, so it holds only
    # the redacted records that reuse needs, and no workspace or home folder.
    - name: Save the runs
      if: ${{ always() && steps.sandbox.outcome == 'success' }}
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: |
          ${{ inputs.output-root }}/run-*/run.json
          ${{ inputs.output-root }}/run-*/cells/*/*/*/*.json
          ${{ inputs.output-root }}/run-*/cells/*/*/*/events.jsonl
          ${{ inputs.output-root }}/run-*/cells/*/*/*/answer.txt
          ${{ inputs.output-root }}/run-*/cells/*/*/*/prompt.md
          ${{ inputs.output-root }}/run-*/cells/*/*/*/changes.patch
          ${{ inputs.output-root }}/run-*/cells/*/*/*/logs/agent.stdout
        key: ${{ inputs.name }}/${{ runner.os }}/${{ github.run_id }}-${{ github.run_attempt }}
    - name: Upload the report
      if: ${{ !cancelled() && steps.evals.outputs.report != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.evals.outputs.report }}
        overwrite: true
