# shellcheck shell=bash
# Chromium, Playwright, Dask and an OTLP JSON exporter, for tests/audit.

bash -euo pipefail <<'SETUP'
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}

if ! command -v chromium >/dev/null; then
    apt-get update -qq </dev/null
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        chromium fonts-dejavu-core </dev/null
fi
python -m pip install -q playwright distributed </dev/null

# The exporter pins an older SDK than ours, so it gets an environment of its own.
if [ ! -f "$tools/otlp-json/installed" ]; then
    python -m venv "$tools/otlp-json"
    "$tools/otlp-json/bin/pip" install -q opentelemetry-exporter-otlp-json-file==0.66b2 </dev/null
    touch "$tools/otlp-json/installed"
fi
SETUP
