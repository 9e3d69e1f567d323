# shellcheck shell=bash
# llama.cpp, Ollama and a small chat model, for tests/real.
# benchmarks/models.py fetches larger ones by setting LASTWORD_MODELS and LASTWORD_QUANTIZE.

bash -euo pipefail -s "$(dirname "${BASH_SOURCE[0]}")/../to_gguf.py" <<'SETUP'
converter=$1
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}
mkdir -p "$tools/models"

[ -x "$tools/llama.cpp/bin/llama-server" ] ||
    micromamba create -y -q -p "$tools/llama.cpp" -c conda-forge 'llama.cpp=9222=cpu*' </dev/null
[ -x "$tools/ollama/bin/ollama" ] ||
    micromamba create -y -q -p "$tools/ollama" -c conda-forge 'ollama=0.15.1=cpu*' </dev/null

for model in ${LASTWORD_MODELS:-SmolLM2-135M-Instruct}; do
    [ -f "$tools/models/$model.gguf" ] && continue
    # The converter's packages get an environment of their own, so that they pin nothing of ours.
    work=$(mktemp -d "$tools/models/work.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    python3 -m venv "$work/venv"
    "$work/venv/bin/pip" install -q gguf numpy huggingface_hub </dev/null
    "$work/venv/bin/hf" download --quiet --local-dir "$work/checkpoint" "HuggingFaceTB/$model" \
        --include 'config.json' --include 'tokenizer*.json' --include '*.jinja' \
        --include 'model*.safetensors' </dev/null
    "$work/venv/bin/python" "$converter" "$work/checkpoint" "$work/model.gguf"
    if [ -n "${LASTWORD_QUANTIZE:-}" ]; then
        "$tools/llama.cpp/bin/llama-quantize" --allow-requantize \
            "$work/model.gguf" "$work/smaller.gguf" "$LASTWORD_QUANTIZE" 1 </dev/null >/dev/null
        mv "$work/smaller.gguf" "$work/model.gguf"
    fi
    mv "$work/model.gguf" "$tools/models/$model.gguf"
    rm -rf "$work"
done
SETUP
