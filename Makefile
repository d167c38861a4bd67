# Each target makes the virtual environment that it needs, with the versions in constraints.txt.
PYTHON ?= python3
KIND ?= wheel
RUN := .venv/bin
DEV := .venv-dev/bin
EMULATOR := $(if $(GPUTEX_DATA),$(wildcard $(GPUTEX_DATA)/emulator/run))

.PHONY: demo test lint kernel-check package-check gpu-check gpu-counts bench accuracy clean

demo: .venv/ready
	$(RUN)/gputex demo

# With an emulator, the tests that use CuPy run on two of its cards. Otherwise they run on the stand-in.
test: .venv-dev/ready
ifeq ($(EMULATOR),)
	$(DEV)/pytest -q -n auto
else
	$(DEV)/pytest -q -n auto -m "not gpu"
	GPUTEX_TEST_GPU=1 $(EMULATOR) --cards 2 $(DEV)/pytest -q -n auto -m "gpu and not limit"
endif

lint: .venv-dev/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/hadolint docker/Dockerfile

kernel-check: .venv-dev/ready
	tools/kernel_check.sh $(DEV)/python

package-check: .venv-dev/ready
	tools/package_check.sh $(DEV)/python $(KIND)

# Uses the Python that already has CuPy, and installs nothing: GPU machines are often offline.
gpu-check:
	$(PYTHON) tools/gpu_check.py $(STEPS)

gpu-counts: .venv-dev/ready
	$(or $(EMULATOR),$(error GPUTEX_DATA must hold the emulator)) $(DEV)/python -m benchmarks.counts

bench: .venv-dev/ready
	$(DEV)/python -m benchmarks.against_release
	$(DEV)/python -m benchmarks.speed
	$(DEV)/python -m benchmarks.jobs
	$(DEV)/python -m benchmarks.limits
	$(DEV)/python -m benchmarks.memory
	$(DEV)/python -m benchmarks.models
	$(DEV)/python -m benchmarks.volumes
	$(DEV)/python -m benchmarks.ibsi

accuracy: .venv-dev/ready
	$(DEV)/python -m benchmarks.accuracy

clean:
	rm -rf .venv .venv-dev build dist *.egg-info

.venv/ready: EXTRAS :=
.venv-dev/ready: EXTRAS := [test,lint]
.venv/ready .venv-dev/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -c constraints.txt -e ".$(EXTRAS)"
	touch $@
