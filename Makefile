PACKAGES := cli connectors console core flows models operators runtime
BIN := .venv/bin
READY := .venv/.ready
PEERS := build/peers
LINKS := .venv/links

.PHONY: setup demo test lint format constraints deploy-files check-deploy chaos chaos-long test-console \
	bench bench-back_test bench-disk bench-growth bench-operations bench-waits bench-long_table bench-sources bench-simulated_faults bench-quality bench-months bench-novelty bench-wear

setup: $(READY)
	$(BIN)/brinell compile

$(BIN)/python:
	@python=$$(sh scripts/find-python.sh) && "$$python" -m venv .venv

# An editable install maps the folders to `brinell` with an import hook, which editors, mypy and
# import-linter cannot follow. So the same mapping is also put on the path, as links.
$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@mkdir -p $(LINKS)/brinell && ln -sf ../../../api/__init__.py ../../../api/py.typed $(LINKS)/brinell
	@for name in $(PACKAGES); do ln -sfn ../../../$$name $(LINKS)/brinell/$$name; done
	@for site in .venv/lib/*/site-packages; do echo $(abspath $(LINKS)) > $$site/brinell-links.pth; done
	@touch $@

demo: $(READY)
	$(BIN)/brinell demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2

test-console: $(READY)
	SCREENSHOTS=build/screenshots $(BIN)/pytest tests/test_console.py \
		tests/test_console_pages.py tests/test_demo.py tests/test_plant_page.py tests/test_report_page.py

CHAOS_TEST := CHAOS=full $(BIN)/pytest --timeout 2400 -rP --show-capture=stderr

chaos: $(READY)
	$(CHAOS_TEST) --numprocesses 2 tests/test_chaos.py
	$(CHAOS_TEST) --numprocesses 2 tests/test_undo.py

# Each round is two lines and 253 faults. A line mostly waits, so four run at once.
chaos-long: $(READY)
	CHAOS_ROUNDS=4 $(CHAOS_TEST) --numprocesses 4 tests/test_chaos.py

check-deploy: $(READY)
	CI=true $(BIN)/pytest tests/test_deploy.py

deploy-files: $(READY)
	$(BIN)/python deploy/generate.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(LINKS) && ../bin/mypy --config-file ../../pyproject.toml --package brinell
	$(BIN)/lint-imports --no-cache

# Peers' dependencies conflict with ours and with each other's, so each file in
# benchmarks/environments/ gets an environment of its own. A benchmark names those that it needs.
$(PEERS)/%/.ready: benchmarks/environments/%.txt | $(BIN)/python
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	@touch $@

# The peers that bench-quality calls in its own process.
.venv/.bench: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	@touch $@

bench-quality: .venv/.bench bench-months
bench-months bench-back_test: $(PEERS)/months/.ready

bench: $(READY) $(PEERS)/speed/.ready
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/speed.py
	OMP_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python benchmarks/live.py

bench-back_test bench-disk bench-growth bench-operations bench-waits bench-long_table bench-sources bench-simulated_faults: bench-%: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/$*.py

bench-quality bench-months bench-novelty bench-wear: bench-%: $(READY)
	$(if $(BRINELL_DATA),,$(error Name the recordings' folder: make $@ BRINELL_DATA=DIR))
	OMP_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python benchmarks/$*.py "$(BRINELL_DATA)"

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins what is installed now. A local tag such as +cpu would not resolve on other machines.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
