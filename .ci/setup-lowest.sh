#!/usr/bin/env bash
# Installs Proctor beside the lowest version of each dependency that pyproject.toml allows.
set -euo pipefail

lowest="${PROCTOR_CI_CACHE:-$HOME/.cache/proctor-ci}/lowest"
.venv/bin/python -m venv --clear "$lowest"
.venv/bin/python - >"$lowest/bounds.txt" <<'PYTHON'
import pathlib, tomllib

for needed in tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]:
    print(needed.partition(",")[0].replace(">=", "=="))
PYTHON
"$lowest/bin/pip" install --quiet --no-compile --requirement "$lowest/bounds.txt" --editable .
