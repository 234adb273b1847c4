#!/usr/bin/env bash
# Installs the project as a user would, outside the checkout and without extras, and uses it there.
# Usage: check_wheel.sh PYTHON [git]. With `git`, it installs the last commit by its git+file:// address instead.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

uv=${UV:-uv}
"$1" -m venv --without-pip "$work/venv"
if [ "${2:-}" = git ]; then
  "$uv" pip install --quiet --python "$work/venv" "git+file://$root"
else
  "$uv" build --quiet --python "$work/venv" --wheel --out-dir "$work" "$root"
  "$uv" pip install --quiet --python "$work/venv" "$work"/mcp_guard-*.whl
fi

cd "$work"
run() { env -i HOME="$work" MCP_GUARD_HOME="$work/state" PATH="$work/venv/bin:/usr/bin:/bin" "$@"; }
run mcp-guard --help >/dev/null
# The demo serves the SDK's client over stdio, and fails unless the recovery is exact.
run mcp-guard demo | tail -n 1
echo 'servers: {shop: {command: python, args: [-m, mcp_guard.tuning.samples.server, shop, runs]}}' >mcp-guard.yml
run mcp-guard trust --yes >/dev/null
ref=$(run mcp-guard call shop.export_orders | grep -o 'r[0-9]\{25\}')
run mcp-guard read "$ref" --sql 'select count(*) from rows' | grep 1500
run mcp-guard stats --html stats.html
