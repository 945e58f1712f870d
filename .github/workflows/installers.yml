name: Installers

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: ["packaging/**", "constraints.txt", "pyproject.toml", ".github/workflows/installers.yml"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest Ubuntu that it runs on, since a few of the build machine's libraries go into the program.
          - { target: linux, runner: ubuntu-22.04 }
          - { target: windows, runner: windows-2022 }
          - { target: macos, runner: macos-15 }
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Build
        run: packaging/build ${{ matrix.target }}
      - name: Install, run and remove
        run: packaging/check ${{ matrix.target }}
      - name: Install the wheel and a git URL
        if: matrix.target == 'linux'
        run: packaging/check python
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/
          compression-level: 0
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.target }}-checks
          path: build/checks/
