name: Evaluate
on: workflow_dispatch
permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install
        env:
          # A repository variable with the URL of testbay's repository.
          SOURCE: ${{ vars.TESTBAY_REPOSITORY }}
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          cargo install --locked --git "$SOURCE"
          npm install --global @anthropic-ai/claude-code
      - run: testbay run --shard "$SHARD" --keep none
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: shard-${{ matrix.shard }}
          path: .testbay/
          include-hidden-files: true
          overwrite: true

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - run: cargo install --locked --git "$SOURCE"
        env:
          SOURCE: ${{ vars.TESTBAY_REPOSITORY }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: shards
      - run: |
          testbay merge shards/*/run-* --into merged
          testbay report merged --format markdown --fail-on-regression >> "$GITHUB_STEP_SUMMARY"
