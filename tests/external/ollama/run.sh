#!/bin/sh
# Install Ollama and a small model in a temporary folder, test the summaries against them, and remove the folder.
# Usage: tests/external/ollama/run.sh PYTHON [pytest's arguments]
set -eu
python=$1
shift
command -v micromamba >/dev/null || { echo "This test installs Ollama with micromamba: put it on PATH." >&2; exit 1; }

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM

MAMBA_ROOT_PREFIX=$folder/mamba micromamba create --yes --quiet --prefix "$folder/env" --channel conda-forge 'ollama=*=cpu*'
HF_HOME=$folder/hub "$python" - "$folder/model" <<'PYTHON'
import sys

from huggingface_hub import snapshot_download

files = ["config.json", "model.safetensors", "special_tokens_map.json", "tokenizer*.json"]
snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=sys.argv[1], allow_patterns=files)
PYTHON

OLLAMA_TEST_FOLDER=$folder "$python" -m pytest "$(dirname "$0")" -s --timeout 600 "$@"
