# `make demo` and `make test` set up .venv on first use.
PYTHON ?= python3
TORCH := torch==2.13.0
BIN := .venv/bin

.PHONY: install demo test lint
install: .venv/installed

demo: install
	$(BIN)/p2prec demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On Linux, plain `torch` is a CUDA build of several GB, which p2prec has no use for.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
ifeq ($(shell uname -s),Linux)
	$(BIN)/pip install --quiet "$(TORCH)+cpu" 2>/dev/null || \
		$(BIN)/pip install --quiet "$(TORCH)+cpu" --index-url https://download.pytorch.org/whl/cpu
endif
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@
