# The checks that need no root. The cluster suite does, and runs in .ci/run.
name: pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the tools
        run: |
          rustup update stable
          GOBIN=$RUNNER_TEMP/tools/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          tools=$(sudo LAB_DIR="$RUNNER_TEMP" .ci/tools)
          echo "$tools" >>"$GITHUB_PATH"
      - run: .ci/unprivileged

  # The tests that run the node scripts are compiled only for Linux.
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: cargo test --locked
        env:
          TMPDIR: ${{ runner.temp }} # the default is behind a symbolic link

  # The tests need a Unix, so this only shows that a release would build and start.
  windows:
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - shell: bash
        run: |
          rustup update stable
          cargo build --locked
          krew/smoke target/debug/kubectl-kubeletcfg.exe "v$(cargo pkgid | sed 's/.*[#@]//')"
