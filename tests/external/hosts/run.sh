#!/bin/bash
# Runs the real hosts against the gateway. Linux only. Arguments go to pytest.
#
# The hosts are installed into a temporary folder, or into $HOSTS_DIR, which is kept for the next run. Their code, install
# scripts included, runs only with an empty environment, in a network namespace that has nothing but loopback.
set -euo pipefail

PACKAGES=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5)

here=$(cd "$(dirname "$0")" && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
hosts=$(realpath -m "${HOSTS_DIR:-$scratch/hosts}")
mkdir -p "$hosts" "$scratch/home"

isolated() {
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(--map-root-user)
  env -i HOME="$scratch/home" HOSTS_DIR="$hosts" LANG=C.UTF-8 PATH="$hosts/node/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
    unshare "${as_root[@]}" --net sh -c 'ip link set lo up && exec "$@"' sh "$@" </dev/null
}

if [ ! -x "$hosts/node/bin/node" ]; then
  if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
    mkdir -p "$hosts/node/bin"
    ln -s "$(node -p process.execPath)" "$(command -v npm)" "$hosts/node/bin"
  elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --root-prefix "$scratch/mamba" --prefix "$hosts/node" --channel conda-forge nodejs=22
  else
    echo "These tests need Node 22 or newer, or micromamba to fetch it." >&2
    exit 1
  fi
fi

if [ "$(cat "$hosts/installed" 2>/dev/null)" != "${PACKAGES[*]}" ]; then
  PATH="$hosts/node/bin:$PATH" npm install --prefix "$hosts" --ignore-scripts --no-audit --no-fund "${PACKAGES[@]}"
  isolated npm rebuild --prefix "$hosts" @anthropic-ai/claude-code opencode-ai
  echo "${PACKAGES[*]}" >"$hosts/installed"
fi

isolated "$python" -m pytest "$here" --basetemp "$scratch/tests" -o pythonpath="$here $here/../.." "$@"
