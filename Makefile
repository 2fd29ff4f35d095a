PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test lint docs

setup: $(READY)

$(READY): pyproject.toml setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[deploy,dev]'
	@# MMCV asks for the OpenCV build that needs libGL, which servers often lack.
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		($(BIN)/pip uninstall --yes opencv-python && $(BIN)/pip install --force-reinstall --no-deps opencv-python-headless)
	touch $@

demo: $(READY)
	$(BIN)/dalab demo $(DEMO_FLAGS)

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: $(READY)
	$(BIN)/mkdocs build
