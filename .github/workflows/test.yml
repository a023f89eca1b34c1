name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: The README's test command
        shell: bash
        env:
          BIN: ${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
        run: python3 -m venv .venv && ".venv/$BIN/pip" install -q -e '.[test]' && ".venv/$BIN/pytest"
