# Every target sets up what it needs, in .venv and in ~/.cache/unhaze.
PYTHON ?= python$(shell cat .python-version)
BOARD ?= pynq-z2
DESIGN ?= core
MODEL ?= $(if $(filter finn,$(DESIGN)),temhrm-lite,realtime)
SIZE ?= 1280x720
VIDEO ?= none
FIXED := $(if $(filter finn,$(DESIGN)),--model "$(MODEL)" --size "$(SIZE)")
BIN := .venv/bin
BUNDLE = build/$$(basename "$(BOARD)" .toml)/bundle

.PHONY: demo test lint bench bitstream timing reference

demo: .venv/demo.stamp
	$(BIN)/unhaze setup
	$(BIN)/unhaze demo --model "$(MODEL)" --board "$(BOARD)"

test: .venv/dev.stamp .venv/finn-plus.stamp
	$(BIN)/unhaze setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal --durations 10 $(TESTS)

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/dev.stamp .venv/finn-plus.stamp
	$(BIN)/unhaze setup
	$(BIN)/python -m bench $(PARTS)

# The wheel goes along, since a board must run the release that built its bitstream; tomli is all that it lacks.
bitstream: .venv/demo.stamp $(if $(filter finn,$(DESIGN)),.venv/finn.stamp .venv/finn-plus.stamp)
	$(BIN)/unhaze setup
	$(BIN)/unhaze bitstream --board "$(BOARD)" --design "$(DESIGN)" $(FIXED) --video "$(VIDEO)" \
		$(if $(DIGILENT_IP),--digilent-ip "$(DIGILENT_IP)")
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$(BUNDLE)" .
	$(BIN)/pip download --quiet --no-deps --platform any --dest "$(BUNDLE)" tomli

timing: .venv/timing.stamp
	$(BIN)/unhaze setup
	$(BIN)/unhaze timing --board "$(BOARD)"

reference: .venv/demo.stamp
	$(BIN)/python -m unhaze_boards.reference docs

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# It pins older libraries than ours, so the `finn` extra brings what it needs.
.venv/finn-plus.stamp: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps finn-plus==1.6.1
	touch $@

# Installs the package, editable, with the extra that the stamp is named after.
.venv/%.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
