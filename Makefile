# Each target does its own set-up. A sourced ROS 2 is used if there is one; otherwise ROS comes from wheels.
PYTHON ?= python3
VENV ?= .venv$(if $(ROS_DISTRO),-$(ROS_DISTRO))
OLDEST_PYTHON ?= python3.10
OLDEST ?= .venv-oldest
NEWEST_PYTHON ?= python3.14
NEWEST ?= .venv-newest
DATA ?= out/data
POLICY ?= $(wildcard ../shared/data/go1_policy.onnx)
GO2_POLICIES ?= $(wildcard ../shared/data/policies/*.npz)
# Recorded walks to mix into training, each with its reference. go1_square's licence does not allow that.
RECORDED ?= $(wildcard $(foreach run,a b,../shared/data/go2_trot_$(run).csv ../shared/data/go2_trot_$(run)_500hz.csv))
WALKS := $(if $(RECORDED),$(RECORDED) --reference $(subst _500hz,,$(RECORDED:.csv=.tum)) --robot go2 --fit-mount)
BIN := $(VENV)/bin
SPLITS := --data $(DATA) $(if $(POLICY),--policy $(POLICY))
TRAINING := $(SPLITS) $(addprefix --go2-policy ,$(GO2_POLICIES))
TWO_CORES := --numprocesses 2 --dist loadfile

ifeq ($(ROS_DISTRO),)
export AMENT_PREFIX_PATH := $(abspath $(VENV))
ROS_WHEELS := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),-r dev/ros-wheels.txt)
LOCK := dev/lock.txt
else
VENV_FLAGS := --system-site-packages
# A distro's compiled packages need the NumPy that they were built against.
LOCK := dev/lock$(shell $(PYTHON) -c 'import numpy; print("-numpy1" * (numpy.__version__ < "2"))').txt
endif
PIP := $(BIN)/python -m pip install --quiet --constraint $(LOCK)
# What other versions of Python and the libraries are most likely to break.
SUBSET := --require-extras -m "not ros" -k "not fine_tuning and not evos" \
	$(addprefix test/,core/compiler/test_records.py test_estimator.py test_sdk.py offline/logs offline/replay)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-oldest test-newest lint lock data train study table results benchmark

demo: $(VENV)/.demo
	$(BIN)/attennkf demo --out out/demo --overwrite

# The ROS tests mostly wait. They run apart from the others, which would starve their nodes.
test: lint
	$(BIN)/python -m pytest --require-extras $(TWO_CORES) -m "not ros"
	$(BIN)/python -m pytest --require-extras $(TWO_CORES) -m ros

test-oldest: $(OLDEST)/.oldest
	$(OLDEST)/bin/python -m pytest $(SUBSET)

# NumPy's annotations differ between its versions, so the types are checked here too.
test-newest: $(NEWEST)/.newest
	$(NEWEST)/bin/mypy
	$(NEWEST)/bin/python -m pytest $(SUBSET)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Takes the newest version of everything, for each Python. It needs uv.
LOCKED := uv pip compile --quiet --upgrade --universal --no-header --no-annotate --python-version 3.10 \
	$(addprefix --extra ,tools sim train tune peers test) setup.py dev/tools.txt
lock:
	$(LOCKED) dev/ros-wheels.txt --output-file dev/lock.txt
	echo 'numpy<2; python_version < "3.13"' | $(LOCKED) - --output-file dev/lock-numpy1.txt

data: $(VENV)/.dev
	$(BIN)/attennkf generate $(TRAINING)

train: $(VENV)/.dev
	$(BIN)/attennkf train $(WALKS) $(TRAINING) --out models --overwrite

study: $(VENV)/.dev
	$(BIN)/attennkf train $(TRAINING) --study --steps 1500

table: $(VENV)/.dev
	$(BIN)/attennkf table $(SPLITS) --out docs --overwrite

results: $(VENV)/.dev
	$(BIN)/attennkf results

benchmark: $(VENV)/.dev
	$(BIN)/attennkf benchmark

$(VENV)/.demo: setup.py $(LOCK)
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	$(PIP) setuptools -e ".[sim,tools]" $(ROS_WHEELS)
	$(BIN)/python dev/build_interfaces.py tf2_msgs
	touch $@

$(VENV)/.dev: $(VENV)/.demo $(wildcard dev/interfaces/*/msg/*.msg)
	$(PIP) -e ".[train,tune,peers,test]" -r dev/tools.txt $(ROS_WHEELS)
	$(PIP) --no-deps "unitree-legged-sdk==3.8.20231105; python_version < '3.13' and sys_platform == 'linux'"
	$(BIN)/python dev/build_interfaces.py ros2_unitree_legged_msgs unitree_go
	touch $@

# Every "name>=version" of setup.py, at that version. PyYAML 5.4 has no wheel, and builds only without Cython 3.
# The pip of Python 3.10 searches endlessly for a pandas, which Bokeh needs, that suits this NumPy.
$(OLDEST)/.oldest: setup.py
	$(OLDEST_PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --upgrade pip "setuptools<80" wheel
	$(OLDEST)/bin/python -m pip install --quiet --no-build-isolation -e ".[sim,tools]" \
		$$(grep -oE '"[A-Za-z]+>=[0-9.]+"' setup.py | tr -d '"' | tr '>' '=')
	touch $@

$(NEWEST)/.newest: setup.py dev/lock.txt
	$(NEWEST_PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/python -m pip install --quiet --constraint dev/lock.txt -e ".[sim,tools,test]"
	touch $@
