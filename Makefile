PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test test-all lint benchmark messages pins

install: .venv/installed

.venv/installed: requirements/run.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements/run.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q marketplace registry
	touch $@

.venv/installed-dev: .venv/installed requirements/dev.txt
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements/dev.txt
	touch $@

run: install
	$(BIN)/plaza serve

MARKERS ?= not slow
test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m "$(MARKERS)" $(ARGS)

test-all:
	$(MAKE) test MARKERS=

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

messages: install
	$(BIN)/python -m marketplace.locale.update

# The lock file names package indexes, so only its hashed exports are kept.
EXPORT := $(BIN)/uv export --quiet --no-emit-project --no-header --no-annotate --no-default-groups
pins:
	$(EXPORT) --group build -o requirements/run.txt
	$(EXPORT) --only-group dev -o requirements/dev.txt
