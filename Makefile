PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(shell find fastclf -name '*.pyx' -o -name '*.pxd')

.PHONY: demo test lint bench bench-avx2 bench-sweep bench-scaling test-install clean

demo: .venv/.demo
	$(BIN)/python examples/penguins.py

test: .venv/.dev
	$(BIN)/python -m pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Build a wheel from the source package; install that, and this checkout by its git URL, in a new environment.
test-install: .venv/.dev
	$(BIN)/python tests/installs.py

# The two OpenBLAS settings, where set, halve the peers' speed.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
WORKLOADS = $(BIN)/python -m pytest bench --workloads="$(ONLY)" -W default --disable-warnings \
	--benchmark-columns=min,median,rounds

# `make bench ONLY=knn-16` runs one workload.
bench: .venv/.bench
	$(BENCH) $(WORKLOADS)

# On a CPU with AVX-512: hold our kernels, NumPy, OpenBLAS, oneMKL and FAISS to AVX2.
bench-avx2: ONLY = knn-16,knn-64,knn-fashion,knn-mixed,knn-hamming,logistic,softmax,qda,lda,naive-bayes,tree,auc
bench-avx2: .venv/.bench
	$(BENCH) NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2 NPY_DISABLE_CPU_FEATURES=X86_V4 \
		OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 FAISS_SIMD_LEVEL=AVX2 $(WORKLOADS)

bench-sweep: .venv/.dev
	$(BENCH) $(BIN)/python -m bench.sweep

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
