# Each target makes the virtual environment that it needs, with the versions in constraints.txt.
PYTHON ?= python3
KIND ?= wheel
RUN := .venv/bin
DEV := .venv-dev/bin
ON_DISPLAY := xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24"
EMULATOR := $(if $(GPUTEX_DATA),$(wildcard $(GPUTEX_DATA)/emulator/run))
ON_EMULATOR = $(or $(EMULATOR),$(error GPUTEX_DATA must hold the emulator))

.PHONY: demo test test-data test-paint lint docs pictures kernel-check package-check gpu-check gpu-rehearsal gpu-counts bench accuracy clean

demo: .venv/ready
	$(RUN)/gputex demo

test: .venv-dev/ready
	$(DEV)/pytest -q -n auto

# What GPUTEX_DATA adds: the tests on real files, and with an emulator those of CuPy itself, on two mock cards.
test-data: .venv-dev/ready
	$(if $(GPUTEX_DATA),,$(error GPUTEX_DATA must name the folder of test data))
	$(DEV)/pytest -q -n auto -m "data$(if $(EMULATOR), and not gpu)"
ifneq ($(EMULATOR),)
	GPUTEX_TEST_GPU=1 $(EMULATOR) --cards 2 $(DEV)/pytest -q -n auto -m "gpu and not limit"
endif

# The plug-in, in a real napari viewer on a virtual display. It needs xvfb and Qt's libraries, as in .ci/run.
test-paint: .venv-paint/ready
	$(ON_DISPLAY) .venv-paint/bin/pytest -q tests/painting

lint: .venv-dev/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/hadolint docker/Dockerfile

docs: .venv-dev/ready
	$(DEV)/sphinx-build -q -E --fail-on-warning docs build/site

pictures: .venv-paint/ready
	$(ON_DISPLAY) .venv-paint/bin/python -m tools.pictures

kernel-check: .venv-dev/ready
	tools/kernel_check.sh $(DEV)/python

package-check: .venv-dev/ready
	tools/package_check.sh $(DEV)/python $(KIND)

# Uses the Python that already has CuPy, and installs nothing: GPU machines are often offline.
gpu-check:
	$(PYTHON) tools/gpu_check.py $(STEPS)

# The same at small sizes on the emulator, with no more packages than a borrowed GPU machine has.
gpu-rehearsal: .venv-gpu/ready
	$(ON_EMULATOR) .venv-gpu/bin/python tools/gpu_check.py --small --minutes 30 $(STEPS)

gpu-counts: .venv-dev/ready
	$(ON_EMULATOR) $(DEV)/python -m benchmarks.counts

bench: .venv-dev/ready
	$(DEV)/python -m benchmarks.speed
	$(DEV)/python -m benchmarks.uneven
	$(DEV)/python -m benchmarks.matrix
	$(DEV)/python -m benchmarks.jobs
	$(DEV)/python -m benchmarks.limits
	$(DEV)/python -m benchmarks.memory
	$(DEV)/python -m benchmarks.outlines
	$(DEV)/python -m benchmarks.models
	$(DEV)/python -m benchmarks.volumes
	$(DEV)/python -m benchmarks.ibsi

accuracy: .venv-dev/ready
	$(DEV)/python -m benchmarks.accuracy

clean:
	rm -rf .venv .venv-dev .venv-gpu .venv-paint build dist *.egg-info

.venv/ready: EXTRAS :=
.venv-dev/ready: EXTRAS := [test,lint,docs]
.venv-paint/ready: EXTRAS := [paint,paint-test]
.venv/ready .venv-dev/ready .venv-paint/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -c constraints.txt -e ".$(EXTRAS)"
	touch $@

.venv-gpu/ready: tools/gpu_requirements.txt constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -c constraints.txt -r $<
	touch $@
