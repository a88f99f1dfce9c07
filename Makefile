# `make demo` and `make test` set up .venv on first use.
PYTHON ?= python3.14
BIN := .venv/bin

.PHONY: install demo test lint
install: .venv/installed

demo: install
	$(BIN)/p2prec demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	PYTHON="$(PYTHON)" PIP_QUIET=1 deploy/install.sh .venv "--editable=.[dev]"
	touch $@
