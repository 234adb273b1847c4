PYTHON ?= python3
BIN := .venv/bin
# It installs ten times as fast as pip.
UV := .tools/uv/bin/uv
CONDA = micromamba create --yes --quiet --always-copy --channel conda-forge --prefix $(CURDIR)/$@
NODE_SERVERS := @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 oidc-provider@9.16.1
# The tests start the gateway hundreds of times, which takes too long without its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo team test test-all lint wheel bench bench-team soak fuzz test-conformance test-hosts test-windows test-ollama test-lowest clean

demo: .venv-demo/installed
	.venv-demo/bin/mcp-guard demo

team: .venv/installed .tools/postgres .tools/caddy
	bash scripts/team.sh

test: .venv/installed .tools/servers .tools/model .tools/postgres
	$(BIN)/pytest -n auto --dist worksteal -q -m "not slow"

test-all: .venv/installed .tools/servers .tools/model .tools/postgres
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(UV)
	UV=$(CURDIR)/$(UV) bash scripts/check_wheel.sh $(PYTHON) $(FROM)

bench: .venv/installed
	$(BIN)/mcp-guard bench --jobs
	$(BIN)/mcp-guard bench --samples
	$(BIN)/python benchmarks/gateway.py

bench-team: .venv/installed .tools/postgres
	$(BIN)/python benchmarks/team/run.py

soak: .venv/installed
	SOAK=1 $(BIN)/pytest -q -s tests/faults

fuzz: .venv/installed
	$(UV) pip install --quiet --python .venv atheris
	$(BIN)/python scripts/fuzz.py
	$(BIN)/pytest -n auto -q -m hypothesis --hypothesis-profile long --timeout 1200

test-lowest: .tools/servers .tools/model .tools/postgres
	$(PYTHON) -m venv --without-pip .venv-lowest
	$(UV) pip install --quiet --python .venv-lowest --resolution lowest-direct --compile-bytecode --editable '.[semantic,team,bench,dev]'
	.venv-lowest/bin/pytest -n auto --dist worksteal -q

test-conformance: .venv/installed
	bash tests/external/conformance/run.sh $(CURDIR)/$(BIN)/python

test-hosts: .venv/installed
	PYTHON=$(CURDIR)/$(BIN)/python bash tests/external/hosts/run.sh

test-windows:
	PYTHON=$(PYTHON) bash tests/external/windows/run.sh

test-ollama: .venv/installed
	bash tests/external/ollama/run.sh $(BIN)/python

clean:
	rm -rf .venv .venv-* .tools dist

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv-demo/installed: pyproject.toml | $(UV)
	$(PYTHON) -m venv --without-pip .venv-demo
	$(UV) pip install --quiet --python .venv-demo --editable '.[semantic,bench]'
	touch $@

.venv/installed: pyproject.toml | $(UV)
	$(PYTHON) -m venv --without-pip .venv
	$(UV) pip install --quiet --python .venv --editable '.[semantic,team,bench,dev]'
	touch $@

# The real servers that the tests drive. Without Node, the tests of the first two skip.
.tools/servers: | $(UV)
	mkdir -p .tools/node
	if command -v npm >/dev/null; then npm install --silent --ignore-scripts --prefix .tools/node $(NODE_SERVERS); fi
	$(PYTHON) -m venv --without-pip .tools/git-server
	$(UV) pip install --quiet --python .tools/git-server mcp-server-git
	touch $@

# From conda-forge, unless the machine has them. Without PostgreSQL, its tests skip.
.tools/postgres:
	command -v pg_ctl || ls /usr/lib/postgresql/*/bin/pg_ctl || ! command -v micromamba || $(CONDA) postgresql
	mkdir -p $@

.tools/caddy:
	command -v caddy || ! command -v micromamba || $(CONDA) caddy
	mkdir -p $@

# Without the models, the tests of search by meaning skip, even in CI.
.tools/model: src/mcp_guard/search/modernbert.py | .venv/installed
	rm -rf .tools/hf/assets
	-HF_HOME=.tools/hf $(BIN)/python -c "from mcp_guard.search.model import *; \
		raise SystemExit(load(Search(), download_with=lambda *_: None)[1].fix)" && touch $@
