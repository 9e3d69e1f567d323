# shellcheck shell=bash
# Chromium, Playwright, Dask, and the programs whose logs tests/audit reads.

bash -euo pipefail <<'SETUP'
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}

if ! command -v chromium >/dev/null; then
    apt-get update -qq </dev/null
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        chromium fonts-dejavu-core </dev/null
fi
python -m pip install -q playwright distributed </dev/null

# These pin other versions of libraries that we use, so they get environments of their own.
apart() {
    local place=$tools/$1
    shift
    if [ ! -f "$place/installed" ]; then
        uv venv -q --clear "$place"
        uv pip install -q --python "$place/bin/python" "$@" </dev/null
        touch "$place/installed"
    fi
}
apart otlp-json opentelemetry-exporter-otlp-json-file==0.66b2
apart phoenix arize-phoenix==20.24.0 'opentelemetry-sdk<1.43'
apart log-producers llm==0.36 mlflow-skinny==3.19.0 langfuse==5.4.0 langsmith==0.18.5 \
    langchain-openai==1.8.11 openinference-instrumentation-openai==0.1.81 \
    arize-phoenix-client==3.5.0 alembic pandas pyarrow sqlalchemy

if [ ! -f "$tools/log-agents/installed" ]; then
    npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$tools/log-agents" \
        @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 </dev/null
    touch "$tools/log-agents/installed"
fi
SETUP
