RUN := tools/run

.PHONY: setup demo lint test

setup:
	@tools/setup

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

test: lint
	$(RUN) python -m pytest
