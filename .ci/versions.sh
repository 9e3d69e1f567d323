#!/usr/bin/env bash
# The library's tests on the newest Python, and under the SDKs' last versions that used httpx.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}
unset LASTWORD_REQUIRE_ALL # These environments have no type checker or browser.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

[ -x "$tools/python-3.15/bin/python" ] ||
  micromamba create -y -q -p "$tools/python-3.15" -c conda-forge 'python=3.15' </dev/null
uv venv --quiet --python "$tools/python-3.15/bin/python" "$work/newest"
uv pip install --quiet --python "$work/newest" ".[test]"
# Only what leans on the interpreter: typing, recursion limits, asyncio, threads, fork and exit.
"$work/newest/bin/python" -m pytest -q -p no:cacheprovider -n 2 --dist worksteal \
  tests/checks tests/telemetry tests/cli/test_demo.py tests/test_privacy.py \
  tests/diagnosis/test_rules.py tests/clients/test_guard.py \
  --ignore tests/checks/test_extract_sdks.py

uv venv --quiet --python "$(command -v python)" "$work/old"
uv pip install --quiet --python "$work/old" . pytest pytest-asyncio \
  openai==1.109.1 anthropic==0.125.0
"$work/old/bin/python" -m pytest -q -p no:cacheprovider tests/clients/test_any_version.py
