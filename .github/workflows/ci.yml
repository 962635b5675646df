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
      - uses: actions/checkout@v4
        with:
          # `cargo xtask api` reads the released commit.
          fetch-depth: 0
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
      - run: .ci/run

  packages:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-trixie
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy
          apt-get update -qq && apt-get install -y -qq --no-install-recommends bubblewrap python3 util-linux
      - run: cargo xtask packages

  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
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
      - uses: actions/checkout@v4
      - uses: ./
        with:
          paths: fixtures/skills
