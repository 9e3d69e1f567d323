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

# Each has an environment of its own: their dependencies conflict.
environment() {
    local folder=$tools/$1
    shift
    [ ! -e "$folder/.installed" ] || return 0
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install -q uv
    "$folder/bin/uv" pip install -q --python "$folder/bin/python" "$@"
    touch "$folder/.installed"
}

environment vllm-router vllm-router
environment tensorzero tensorzero
environment litellm-proxy 'litellm[proxy]'
# This release has the Rust gateway. The two add-ons are not used, so any release of them will do.
printf '%s\n' litellm-enterprise litellm-proxy-extras >"$tools/litellm-rust.overrides"
environment litellm-rust --overrides "$tools/litellm-rust.overrides" 'litellm[proxy]==1.114.3'
environment http-libraries aiohttp granian httptools httpunk pyreqwest uvicorn uvloop
