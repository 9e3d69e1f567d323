#!/usr/bin/env bash
# Installs the gateways that `python -m benchmarks.gateway` compares with. nginx comes from
# .ci/setup.d/40-gateway.sh.
set -euo pipefail
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}

if [ ! -d "$tools/portkey/node_modules/@portkey-ai/gateway" ]; then
    mkdir -p "$tools/portkey"
    # With a later @hono/node-server, Portkey answers every streamed request with HTTP 500.
    echo '{"overrides": {"@hono/node-server": "1.14.1"}}' >"$tools/portkey/package.json"
    npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts \
        --prefix "$tools/portkey" @portkey-ai/gateway
fi

if [ ! -x "$tools/litellm-proxy/bin/litellm" ]; then
    python3 -m venv "$tools/litellm-proxy"
    "$tools/litellm-proxy/bin/pip" install -q uv
    "$tools/litellm-proxy/bin/uv" pip install -q --python "$tools/litellm-proxy/bin/python" 'litellm[proxy]'
fi
