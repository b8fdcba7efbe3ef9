PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(shell find fastclf -name '*.pyx' -o -name '*.pxd')

.PHONY: demo test lint bench bench-scaling clean

demo: .venv/.demo
	$(BIN)/python examples/penguins.py

test: .venv/.dev
	$(BIN)/python -m pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY=knn-16` runs one workload. The two OpenBLAS settings, where set, halve the peers' speed.
bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench --workloads="$(ONLY)" \
		-W default --disable-warnings --benchmark-columns=min,median,rounds

# It needs 15 GB of room in TMPDIR.
bench-scaling: .venv/.dev
	$(BIN)/python -m bench.scaling

clean:
	rm -rf .venv build demo bench/results *.egg-info
	find fastclf -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A stamp for each extra, so that installing runs again only when the package's build changes.
.venv/.%: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
