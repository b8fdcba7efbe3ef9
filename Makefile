PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(shell find fastclf -name '*.pyx' -o -name '*.pxd')

# The install skips byte-compiling, most of which is for modules that are never imported. So Python must be allowed to
# cache the bytecode of those that are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-all lint bench bench-avx2 bench-sweep bench-scaling bench-accuracy test-install clean
.NOTPARALLEL:

demo: .venv/.demo
	@$(BIN)/python examples/penguins.py

# A worker on each core. Idle BLAS threads would spin on the other workers' cores.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --dist=worksteal

test: .venv/.dev
	FASTCLF_EXAMPLES=$${FASTCLF_EXAMPLES:-8} $(PYTEST) -m "not slow"

test-all: .venv/.dev
	$(PYTEST)

docs: .venv/.dev
	$(BIN)/sphinx-build --fail-on-warning --quiet --builder html --doctree-dir build/doctrees docs build/site
	@echo "Open build/site/index.html"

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

# `make bench ONLY=knn-16` runs one workload.
bench: .venv/.bench
	$(BENCH) $(BIN)/python -m bench $(ONLY)

# On a CPU with AVX-512: hold our kernels, NumPy, OpenBLAS, oneMKL and FAISS to AVX2.
bench-avx2: ONLY = knn-16,knn-64,knn-fashion,knn-mixed,knn-hamming,logistic,softmax,qda,lda,naive-bayes,tree,auc
bench-avx2: .venv/.bench
	$(BENCH) NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2 NPY_DISABLE_CPU_FEATURES=X86_V4 \
		OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 FAISS_SIMD_LEVEL=AVX2 $(BIN)/python -m bench $(ONLY)

bench-sweep: .venv/.dev
	$(BENCH) $(BIN)/python -m bench.sweep

bench-accuracy: .venv/.bench
	$(BENCH) $(BIN)/python -m bench.accuracy

# It needs 15 GB of room in TMPDIR.
bench-scaling: .venv/.dev
	$(BIN)/python -m bench.scaling

clean:
	rm -rf .venv build demo bench/results *.egg-info docs/generated
	find fastclf \( -name '*.so' -o -name '*.nbc' \) -delete

$(BIN)/python:
	@echo "Making a virtual environment in .venv"
	@$(PYTHON) -m venv .venv

# A stamp for each extra, so that installing runs again only when the package's build changes.
.venv/.%: $(SOURCES) | $(BIN)/python
	@echo "Installing the dependencies and building the Cython kernels. It takes about a minute the first time."
	$(BIN)/python -m pip install --no-compile --editable ".[$*]"
	@touch $@
