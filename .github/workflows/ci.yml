name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    # Debian has the bubblewrap, Chromium and Slurm that the tests use, and they need namespaces.
    container:
      image: rust:1.95-trixie
      options: --privileged --init
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
      - run: |
          apt-get update -qq && apt-get install -y -qq --no-install-recommends golang-go
          GOTOOLCHAIN=auto GOBIN=/usr/local/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
      - run: .ci/run

  packages:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-trixie
      options: --privileged --init
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy
          apt-get update -qq && apt-get install -y -qq --no-install-recommends bubblewrap python3 util-linux
      - run: cargo xtask packages

  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --component clippy && rustup default 1.95
      - run: cargo clippy --all-targets --all-features -- -D warnings
      # A test that lacks a tool or Linux says that it is skipped, which with CI set would be a failure.
      - run: env -u CI cargo test
        env:
          # If Seatbelt did not work, most tests would skip. With this they fail.
          TESTBAY_TEST_BACKEND: seatbelt

  action:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know the newer form.
        with:
          lint: lint
          paths: |
            skills
            fixtures/skills
