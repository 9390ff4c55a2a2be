#!/usr/bin/env bash
# Installs the frameworks that applications are built with, apart from the checkout's packages,
# because several of them are pytest plugins too.
set -euo pipefail
cd "$(dirname "$0")/.."

apps="${PROCTOR_CI_CACHE:-$HOME/.cache/proctor-ci}/apps"
[ -x "$apps/bin/python" ] || .venv/bin/python -m venv "$apps"
"$apps/bin/python" -m pip install --quiet --no-compile --constraint constraints.txt --editable . \
    django fastapi langchain langchain-openai "pydantic-ai-slim[openai]" pytest-django uvicorn
