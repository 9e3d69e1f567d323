# shellcheck shell=bash
# nginx, Prometheus, systemd-analyze and the Node SDKs, for tests/gateway.

bash -euo pipefail <<'SETUP'
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}
export PATH=$PATH:/usr/sbin

packages=()
command -v nginx >/dev/null || packages+=(nginx-light)
command -v promtool >/dev/null || packages+=(prometheus)
command -v systemd-analyze >/dev/null || packages+=(systemd)
command -v curl >/dev/null || packages+=(curl)
command -v npm >/dev/null || packages+=(nodejs npm)
if [ ${#packages[@]} -gt 0 ]; then
    apt-get update -qq </dev/null
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${packages[@]}" </dev/null >/dev/null
fi

if [ ! -d "$tools/node-sdks/node_modules/@anthropic-ai/sdk" ]; then
    mkdir -p "$tools/node-sdks"
    npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts \
        --prefix "$tools/node-sdks" openai @anthropic-ai/sdk </dev/null
fi
SETUP
