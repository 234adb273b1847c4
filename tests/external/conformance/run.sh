#!/bin/sh
# Install the official conformance suite in a temporary folder, run it on loopback, and remove the folder.
# Usage: tests/external/conformance/run.sh PYTHON [pytest's arguments]
set -eu
python=$1
shift

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM

if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
    command -v micromamba >/dev/null || { echo "This test needs Node.js 22, or micromamba to install it." >&2; exit 1; }
    MAMBA_ROOT_PREFIX=$folder/mamba micromamba create --yes --quiet --prefix "$folder/env" --channel conda-forge nodejs=22
    PATH=$folder/env/bin:$PATH
fi
npm install --silent --ignore-scripts --cache "$folder/npm" --prefix "$folder" @modelcontextprotocol/conformance@0.1.16

CONFORMANCE_SUITE=$folder/node_modules/@modelcontextprotocol/conformance/dist/index.js \
    "$python" -m pytest "$(dirname "$0")" -s --timeout 600 "$@"
