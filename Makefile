PYTHON ?= python3
ARGS ?=
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# COMMAND:PACKAGE, or :PACKAGE for one that has no command. The device installer is tested on Debian's own OpenCV.
TEST_PACKAGES := java:default-jre-headless git:git gcc:gcc shellcheck:shellcheck systemd-analyze:systemd \
	:python3-venv :python3-opencv :gstreamer1.0-plugins-base :gstreamer1.0-plugins-good
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --dist loadfile --no-loadscope-reorder
SHIPPED := --model siglip2-base --model se-resnet50 --model dinov2-small
COCO_TEST = --data "$(EDGECAP_DATA)/coco/test.json"
EXPERIMENTS := sweep mogrifier lstm show-and-tell multimodal-rnn se-mogrifier se-mogrifier-self-critical siglip2

.PHONY: run setup test test-slow lint bench baseline peers accuracy scaling commands listening questions llama-server soak arm experiments meaning needs-data speech-packages test-packages

# Set-up reports on stderr, so that `make run ARGS=--json` prints only JSON.
run: setup
	@exec $(BIN)/edgecap run $(ARGS)

setup: speech-packages .venv/installed

# Three workers suit two cores, since many of these tests wait for speech or a video.
test: lint
	$(PYTEST) --numprocesses 3 $(ARGS)

# Real data and shipped models, real installs, old libraries, and whatever else takes long.
test-slow: test-packages .venv/installed-dev
	EDGECAP_PYTHON310="$$(scripts/find-python310.sh)" scripts/slow-tests.sh $(PYTEST) $(ARGS)

lint: test-packages .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	shellcheck .ci/run scripts/*.sh device/*.sh

# These read the data sets in EDGECAP_DATA, and want an idle machine. docs/benchmarks.md has their results.
bench: needs-data
	$(BIN)/edgecap bench $(SHIPPED) $(COCO_TEST) --precision int8 --precision fp32 --beam 1 --beam 3 \
		--threads 1 --threads 2 --rounds 10 -o runs/bench

baseline: needs-data
	$(BIN)/edgecap bench $(SHIPPED) $(COCO_TEST) --photos 200 --threads 1 --rounds 10 -o runs/baseline
	cp runs/baseline/bench.json tests/regression/baseline.json

peers: needs-data .venv/installed-dev
	$(INSTALL) scikit-learn pydot tabulate
	$(INSTALL) --no-deps openvino==2026.5.1 nncf==3.4.0  # without their telemetry package
	$(BIN)/python benchmarks/peers.py "$(EDGECAP_DATA)" $(ARGS)

scaling: needs-data
	$(BIN)/python benchmarks/scaling.py "$(EDGECAP_DATA)/coco/train.json" $(ARGS)

accuracy: needs-data .venv/installed-dev
	scripts/slow-tests.sh $(PYTEST) tests/regression $(ARGS)

commands: needs-data .venv/installed-dev
	$(BIN)/python benchmarks/commands.py "$(EDGECAP_DATA)" $(ARGS)

# Spoken requests: how many are understood, and how soon. ARGS='--set dev' scores the development set.
listening: .venv/installed-dev
	$(BIN)/python benchmarks/listening.py accuracy $(ARGS)
	$(BIN)/python benchmarks/listening.py timing

# Open questions: their speed beside llama.cpp's and PyTorch's. The first run builds llama.cpp, which needs CMake.
questions: .venv/installed-dev
	scripts/build-llama-cpp.sh $(BIN)/python runs/llama.cpp
	$(BIN)/python benchmarks/open_questions.py timing runs/llama.cpp $(ARGS)

# The client for a larger model, against a real llama-server on loopback.
llama-server: .venv/installed-dev
	scripts/build-llama-cpp.sh $(BIN)/python runs/llama.cpp
	$(BIN)/python benchmarks/open_questions.py server runs/llama.cpp $(ARGS)

# ARGS is the minutes: 120 by default.
soak: needs-data .venv/installed-dev
	$(BIN)/python benchmarks/soak.py "$(EDGECAP_DATA)/videos/room_people_one_by_one.mp4" $(ARGS)

# The real installer and what it installs, in an arm64 Debian 12 root under qemu. It needs root.
arm: needs-data .venv/installed-dev
	@scripts/system-packages.sh mmdebstrap:mmdebstrap :qemu-user-static
	$(PYTEST) -m slow --capture=no tests/device/on_arm.py $(ARGS)

# The recipes read data/flickr8k.
experiments: test-packages .venv/installed
	for name in $(EXPERIMENTS); do \
		$(BIN)/edgecap train recipes/flickr8k/$$name.toml -o runs/flickr8k/$$name || exit; done
	$(BIN)/python benchmarks/experiments.py data/flickr8k/Flickr8k.token.txt runs/flickr8k
	$(BIN)/edgecap train recipes/flickr8k/alignment.toml -o runs/flickr8k/alignment

# The recipes read data/coco, data/more, data/wearer-photos, data/text and data/vist.
meaning: test-packages .venv/installed-dev
	for name in word-vectors quora wikiqa cefr sts similarity story; do \
		$(BIN)/edgecap train recipes/meaning/$$name.toml -o runs/meaning/$$name || exit; done

needs-data: test-packages .venv/installed
	@[ -d "$(EDGECAP_DATA)/coco" ] || { echo "Set EDGECAP_DATA to a folder that holds coco/." >&2; exit 1; }

speech-packages:
	@PYTHON='$(PYTHON)' scripts/system-packages.sh

test-packages:
	@PYTHON='$(PYTHON)' scripts/system-packages.sh $(TEST_PACKAGES)

$(BIN)/pip: | speech-packages
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 15))' || \
		{ echo "edgecap needs Python 3.10 to 3.14: name one, as in make PYTHON=python3.12." >&2; exit 1; }
	@$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing edgecap into .venv. PyTorch is large, so this takes a few minutes." >&2
ifeq ($(shell uname -m),aarch64)
	@# On Arm, PyPI's PyTorch brings gigabytes of CUDA packages, which are for servers and not for boards.
	@$(INSTALL) --no-deps --index-url $(TORCH_INDEX) torch >&2 || \
		{ echo "Cannot install PyTorch's CPU build from $(TORCH_INDEX): connect, or set TORCH_INDEX." >&2; exit 1; }
endif
	@$(INSTALL) --editable . >&2
	@touch $@

.venv/installed-dev: .venv/installed
	@$(INSTALL) --editable '.[dev]' >&2
	@touch $@
