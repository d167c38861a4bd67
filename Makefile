# Each target makes the virtual environment that it needs, with the versions in constraints.txt.
PYTHON ?= python3
KIND ?= wheel
RUN := .venv/bin
DEV := .venv-dev/bin

.PHONY: demo test lint kernel-check package-check gpu-check bench accuracy clean

demo: .venv/ready
	$(RUN)/gputex demo

test: .venv-dev/ready
	$(DEV)/pytest -q -n auto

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
	$(PYTHON) tools/gpu_check.py

bench: .venv-dev/ready
	$(DEV)/python -m benchmarks.speed
	$(DEV)/python -m benchmarks.limits
	$(DEV)/python -m benchmarks.memory
	$(DEV)/python -m benchmarks.models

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
