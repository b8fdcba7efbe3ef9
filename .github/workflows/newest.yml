name: Newest releases

# Tests against the newest release of every dependency, past the caps in pyproject.toml. A pass means that the cap on
# Numba can be raised. A failure in tests/kernels/test_numba_internals.py names the override that needs work.

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - run: python -m pip install --editable ".[dev]"
      - run: python .ci/requirements.py newest > newest.txt
      - run: python -m pip install --upgrade --upgrade-strategy eager --requirement newest.txt
      - run: python -m pip list
      - run: python -m pytest --numprocesses=auto --dist=worksteal
