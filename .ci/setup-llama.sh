#!/usr/bin/env bash
# Installs llama.cpp, and a tiny real model for it in 16 and in 4 bits. Run `make demo` first.
set -euo pipefail

llama="${PROCTOR_CI_CACHE:-$HOME/.cache/proctor-ci}/llama"
[ -f "$llama/q4.gguf" ] && exit

[ -x "$llama/bin/llama-server" ] ||
    micromamba create --quiet --yes --prefix "$llama" --channel conda-forge 'llama.cpp=*=cpu*'
.venv/bin/pip install --quiet --constraint constraints.txt gguf
.venv/bin/python tests/real/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$llama/f16.gguf"
"$llama/bin/llama-quantize" "$llama/f16.gguf" "$llama/q4.partial" Q4_0 >/dev/null 2>&1
mv "$llama/q4.partial" "$llama/q4.gguf"
