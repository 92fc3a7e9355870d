PYTHON ?= python3
UV := $(shell command -v uv || echo .uv/bin/uv)

# Some container images set this. Every process would then compile its libraries again, for seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick lint format

run: $(UV)
	$(UV) run --no-dev $(EXTRAS) planfirst compare $(ARGS)

test: lint
	$(UV) run $(EXTRAS) pytest -n auto --dist loadgroup $(ARGS)

test-quick: $(UV)
	$(UV) run $(EXTRAS) pytest -n auto --dist loadgroup -m "not slow" $(ARGS)

lint: $(UV)
	$(UV) run ruff check .
	$(UV) run ruff format --check .
	$(UV) run mypy
	$(UV) run lint-imports

format: $(UV)
	$(UV) run ruff format .
	$(UV) run ruff check --fix .

# Debian's Python has pip or venv only as separate packages, so try both.
.uv/bin/uv:
	($(PYTHON) -m venv .uv && .uv/bin/python -m pip install --quiet uv) \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .uv uv \
		|| (echo "Cannot install uv: this Python has neither venv nor pip. Install one, or uv itself." >&2; exit 1)
