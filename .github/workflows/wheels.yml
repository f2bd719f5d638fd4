name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
      - name: Install the wheel and run it
        shell: bash
        run: python .ci/check_install.py dist/*.whl
      - name: Run the Rust tests
        run: cargo test --locked --workspace --exclude paceline-bindings --exclude paceline-python --exclude paceline-python-envs
      - name: Run the wheel against the contract, the references and the rollouts of x86-64 Linux
        shell: bash
        run: |
          python -m pip install "pip>=25.1"
          python -m pip install dist/*.whl --group platforms
          python -m pip install --no-deps stable-baselines3
          python -m pytest @platforms/tests.txt

  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v6
        with:
          name: source
          path: dist
