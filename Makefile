# Every target sets up what it needs, in .venv and in ~/.cache/unhaze.
PYTHON ?= python3
MODEL ?= realtime
BOARD ?= pynq-z2
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/demo.stamp
	$(BIN)/unhaze setup
	$(BIN)/unhaze demo --model "$(MODEL)" --board "$(BOARD)"

test: .venv/dev.stamp
	$(BIN)/unhaze setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal --durations 10 $(TESTS)

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/dev.stamp
	$(BIN)/unhaze setup
	$(BIN)/python -m bench $(PARTS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Installs the package, editable, with the extra that the stamp is named after.
.venv/%.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
