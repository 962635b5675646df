# Every other run draws the same cases, so that a change is never failed by chance. This one draws new ones.
name: Property tests
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: A seed to replay; a random one if empty
permissions:
  contents: read

jobs:
  new-seed:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The sandbox's properties need bubblewrap, which needs namespaces.
    container:
      image: rust:1.95-trixie
      options: --privileged --init
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bubblewrap python3
      - name: Run the library's tests with a new seed
        shell: bash
        env:
          SEED: ${{ inputs.seed }}
        run: |
          export PROPTEST_RNG_SEED=${SEED:-$SRANDOM}
          # Proptest would only warn about any other seed, and the tests would use their usual one.
          [[ $PROPTEST_RNG_SEED =~ ^[0-9]{1,19}$ ]] || { echo "::error::The seed must be a whole number."; exit 1; }
          echo "::notice::To replay: PROPTEST_RNG_SEED=$PROPTEST_RNG_SEED cargo test --workspace --lib"
          cargo test --workspace --lib
