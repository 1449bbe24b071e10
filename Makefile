PACKAGES := cli connectors console core flows models operators
BIN := .venv/bin
READY := .venv/.ready
PEERS := .venv/.peers

.PHONY: setup demo test lint format constraints deploy-files check-deploy chaos test-console \
	bench bench-operations bench-waits bench-quality bench-novelty bench-wear

setup: $(READY)

$(BIN)/python:
	@python=$$(sh scripts/find-python.sh) && "$$python" -m venv .venv

$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(READY)
	$(BIN)/brinell demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2

test-console: $(READY)
	SCREENSHOTS=build/screenshots $(BIN)/pytest tests/test_console.py

chaos: $(READY)
	CHAOS=full $(BIN)/pytest --numprocesses 2 --timeout 1200 -rP --show-capture=stderr tests/test_chaos.py

check-deploy: $(READY)
	CI=true $(BIN)/pytest tests/test_deploy.py

deploy-files: $(READY)
	$(BIN)/python deploy/generate.py

# mypy and import-linter need the folders under the name that they install as.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/typing/brinell && touch build/typing/brinell/__init__.py
	@for name in $(PACKAGES); do ln -sfn ../../../$$name build/typing/brinell/$$name; done
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml --package brinell
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache

$(PEERS): $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	@touch $@

bench: $(PEERS)
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/speed.py
	OMP_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python benchmarks/live.py

bench-operations bench-waits: bench-%: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/$*.py

bench-quality bench-novelty bench-wear: bench-%: $(PEERS)
	$(if $(BRINELL_DATA),,$(error Name the recordings' folder: make $@ BRINELL_DATA=DIR))
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/$*.py "$(BRINELL_DATA)"

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins what is installed now. A local tag such as +cpu would not resolve on other machines.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
