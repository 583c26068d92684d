name: Test

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    env:
      KBUILD_TEST_ALL: 1
    strategy:
      fail-fast: false
      matrix:
        stage: [lint, unit, tidy, e2e]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # The suite needs about 20 GB, which is more than a runner promises.
      - name: Make room
        if: matrix.stage == 'e2e'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/hostedtoolcache
      # kbuild builds without this. The tests need it only because they compare both runners, and
      # Ubuntu 24.04 denies bubblewrap its user namespace.
      - name: Allow bubblewrap
        if: matrix.stage == 'e2e'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: matrix.stage == 'unit' || matrix.stage == 'e2e'
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/.cache/kbuild-dev/ccache
          key: ccache-${{ matrix.stage }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.stage }}-
      - if: matrix.stage == 'e2e'
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/.cache/kbuild/v1/layers
          key: layers-${{ hashFiles('catalog/**') }}
      - if: matrix.stage != 'e2e'
        run: ci/test ${{ matrix.stage }}
      - if: matrix.stage == 'e2e'
        run: |
          ci/test e2e -m "not needs_root"
          sudo env HOME="$HOME" KBUILD_TEST_ALL=1 ci/test e2e -m needs_root
          sudo chown -R "$USER" build ~/.cache/kbuild ~/.cache/kbuild-dev
      - if: matrix.stage == 'e2e'
        run: ci/dist
      - if: matrix.stage == 'e2e'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: kbuild
          path: build/dist/kbuild-*
          if-no-files-found: error
