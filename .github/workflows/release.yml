name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: The tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      # qemu and the sandbox need user namespaces, which Ubuntu keeps from programs without a profile.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/release
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # On each architecture's own machine, since the sandbox does not run under qemu.
  check:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/check-install
      - run: docker build --file deploy/Dockerfile --tag ambitgate dist
      - run: docker run --rm ambitgate init

  draft:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --draft dist/*
        env:
          GH_TOKEN: ${{ github.token }}
