RUN := tools/run

.PHONY: bench soak setup demo lint test test-servers

setup:
	@tools/setup

# MODEL= and VIDEO= reach the script through the environment.
demo: setup
	@$(RUN) python tools/demo.py

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: setup
	$(RUN) python -m benchmarks $(ARGS)

soak: setup
	$(RUN) python -m benchmarks.soak $(ARGS)

test: lint
	$(RUN) python -m pytest

# Opt-in: installs real model servers under .cache/servers, which takes several GB.
test-servers: setup
	$(RUN) python -m pytest -m servers
