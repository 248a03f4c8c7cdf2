# Any Python will do here: it only installs uv, which finds or downloads the one in .python-version.
PYTHON ?= python3
LOCAL_UV := .venv-uv/bin/uv
UV ?= $(or $(shell command -v uv),$(LOCAL_UV))
BIN := .venv/bin
# Python compiles a module at its first import, unless this variable forbids it to keep the result.
COMPILE := $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
INSTALL := $(UV) pip install --python $(BIN)/python $(COMPILE) --constraint constraints.txt --editable
ENVIRONMENT := .venv/.created
PRODUCT := .venv/.installed
TOOLS := .venv/.installed-dev

.PHONY: demo test lint speed constraints

demo: $(PRODUCT)
	$(BIN)/bench run --models all --dataset demo --weights none --quick --workspace demo-workspace

test: $(TOOLS)
	$(BIN)/pytest -n 2 --dist loadgroup

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

speed: $(TOOLS)
	$(BIN)/python benchmarks/speed.py $(ARGS)

# Moves every library to its latest release. torch pins its own CUDA libraries, which differ by build.
constraints: $(ENVIRONMENT)
	{ echo "# The versions that the tests ran with. \`make constraints\` writes this file."; \
	  $(UV) pip compile pyproject.toml --all-extras --upgrade --quiet --no-header --no-annotate \
	  | grep -Ev '^(nvidia-|cuda-|triton=)'; } > .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

# Outside the clone, where pyenv would refuse to start any Python but the one in .python-version.
$(LOCAL_UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv

$(ENVIRONMENT): .python-version | $(filter $(LOCAL_UV),$(UV))
	$(UV) venv --quiet --clear --seed .venv
	touch $@

$(PRODUCT): pyproject.toml constraints.txt $(ENVIRONMENT)
	$(INSTALL) .
	touch $@

$(TOOLS): pyproject.toml constraints.txt $(ENVIRONMENT)
	$(INSTALL) ".[dev,onnx,ray]"
	touch $@ $(PRODUCT)
