PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# pip leaves the bytecode to the first import, since most modules are never used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-browser test-sam test-slurm test-stress lint

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/recon demo --out runs/demo --overwrite

test: setup
	$(BIN)/pytest -n 2 --dist worksteal

test-browser: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[browser-tests]'
	$(BIN)/pytest -s -m browser tests/reports

test-sam: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sam]'
	$(BIN)/pytest -m sam tests/rig tests/docs

test-slurm: setup
	tests/sweeps/with-slurm $(BIN)/pytest -m slurm tests/sweeps

test-stress: setup
	$(BIN)/pytest -s -m stress tests
	$(BIN)/python -m experiments.fuzz

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
