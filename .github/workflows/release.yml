name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: |
          rustup update stable
          rustup target add "$TARGET"
          cargo build --release --locked --target "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/${{ matrix.target }}/release/kubectl-kubeletcfg

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: binaries
      - name: Package, and check that the tag is the crate's version
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          builds=()
          for folder in binaries/*; do builds+=("${folder#*/}=$folder/kubectl-kubeletcfg"); done
          krew/package "$home/releases/download/$GITHUB_REF_NAME" dist "${builds[@]}"
          grep -qxF "  version: $GITHUB_REF_NAME" dist/kubeletcfg.yaml
          echo "  homepage: $home" >>dist/kubeletcfg.yaml
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
      # The bot only updates a plugin that is listed. The first version is submitted by hand.
      - if: vars.LISTED_IN_KREW_INDEX == 'true'
        uses: rajatjindal/krew-release-bot@v0.0.50
        with:
          krew_template_file: dist/kubeletcfg.yaml
