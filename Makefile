PYTHON ?= python3
BIN := .venv/bin
# MkDocs will not build inside the folder that it reads, which is this one.
SITE ?= $(or $(TMPDIR),/tmp)/streamlearn-site
# Bytecode is written on first import, which is quicker than pip compiling every module.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt

.PHONY: demo test soak lint docs site bench

demo: .venv/installed
	$(BIN)/streamlearn run configs/quickstart.yaml --report out/report.html

test: .venv/installed-dev
	$(BIN)/streamlearn compile
	$(BIN)/pytest -n 3 --dist worksteal

soak: .venv/installed-dev
	$(INSTALL) -e '.[bench]'
	$(BIN)/python -m benchmarks kills shared-kills fortnight

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m docs.generate

site: .venv/installed-dev
	$(BIN)/mkdocs build --config-file docs/mkdocs.yml --site-dir $(SITE)

# Quix Streams pins other versions of our dependencies, so it gets an environment of its own.
bench: .venv/installed-dev
	$(INSTALL) -e '.[bench]'
	test -x .venv/quix/bin/python || $(PYTHON) -m venv .venv/quix
	.venv/quix/bin/python -m pip install --quiet -r benchmarks/quix-requirements.txt
	$(BIN)/python -m benchmarks $(ONLY)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[dev]'
	touch .venv/installed $@
