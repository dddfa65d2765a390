PYTHON ?= python3
ARGS ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# COMMAND:PACKAGE, or :PACKAGE for one that has no command. The device installer is tested on Debian's own OpenCV.
TEST_PACKAGES := java:default-jre-headless git:git gcc:gcc shellcheck:shellcheck systemd-analyze:systemd \
	:python3-venv :python3-opencv :gstreamer1.0-plugins-base :gstreamer1.0-plugins-good
# Much of the tests' time goes in waiting for speech, videos and pip.
TWO_AT_A_TIME := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: run setup test lint bench speech-packages test-packages

# Set-up reports on stderr, so that `make run ARGS=--json` prints only JSON.
run: setup
	@exec $(BIN)/edgecap run $(ARGS)

setup: speech-packages .venv/installed

test: lint
	EDGECAP_PYTHON310="$$(scripts/find-python310.sh)" OMP_NUM_THREADS=1 $(BIN)/pytest $(TWO_AT_A_TIME) $(ARGS)

lint: test-packages .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	shellcheck .ci/run scripts/*.sh device/*.sh

bench: speech-packages .venv/installed-dev
	$(BIN)/python benchmarks/latency.py

speech-packages:
	@PYTHON='$(PYTHON)' scripts/system-packages.sh

test-packages:
	@PYTHON='$(PYTHON)' scripts/system-packages.sh $(TEST_PACKAGES)

$(BIN)/pip: | speech-packages
	@$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing edgecap into .venv. PyTorch is large, so this takes a few minutes." >&2
	@$(INSTALL) --editable . >&2
	@touch $@

.venv/installed-dev: .venv/installed
	@$(INSTALL) --editable '.[dev]' >&2
	@touch $@
