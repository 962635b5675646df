# Builds the packages for a tag, and drafts a GitHub release of them. It publishes to no registry.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions: {}

jobs:
  build:
    strategy:
      fail-fast: false
      # Each is built on its own kind of machine, so that its packages can be run.
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask dist
      - name: Install the packages and run them
        run: |
          pipx install pre-commit
          cargo test --test it -- --ignored prebuilt::
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: dist-${{ matrix.runner }}
          path: target/dist/

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write # To create the release.
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: dist-*
          path: built
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          # Every build has the npm launcher. Copying in turn leaves one of them, with its own checksum.
          mkdir dist
          for build in built/*; do find "$build" -type f -exec cp {} dist/ ';'; done
          (cd dist && sha256sum --check ./*.sha256)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
