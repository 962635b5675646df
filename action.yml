name: testbay lint-scratch
description: Find unsafe temporary files in agent skills, and annotate them in the pull request.
inputs:
  paths:
    description: The files or folders to lint, one on each line.
    default: "."
runs:
  using: composite
  steps:
    - name: Build testbay
      shell: bash
      # From its own folder, so that the caller's toolchain file and cargo settings do not apply.
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --path . --root "$RUNNER_TEMP/testbay"
    - name: Lint
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
      run: |
        paths=()
        while IFS= read -r path; do
          if [ -n "$path" ]; then paths+=("$path"); fi
        done <<< "${PATHS:-.}"
        "$RUNNER_TEMP/testbay/bin/testbay" lint-scratch --format github -- "${paths[@]}"
