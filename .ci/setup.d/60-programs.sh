# shellcheck shell=bash
# The unmodified programs of tests/programs, and another project's tests with their recorded traffic.
# None of these environments has lastword.

bash -euo pipefail <<'SETUP'
tools=${LASTWORD_TOOLS:-$HOME/.cache/lastword}

environment() {
    local place=$tools/programs/$1
    shift
    [ -d "$place" ] || uv venv --quiet --python "$(command -v python)" "$place" </dev/null
    uv pip install --quiet --python "$place" "$@" </dev/null
}

environment frameworks \
    openai==3.77.0 anthropic==2.25.0 google-genai==3.12.0 boto3==1.45.11 cohere==7.4.0 \
    mistralai==3.14.0 ollama==0.6.5 groq==1.7.0 together==3.7.0 \
    langchain-openai==1.8.11 langchain-anthropic==1.9.3 langchain-google-genai==4.6.0 \
    langchain-ollama==1.2.0 langchain-aws==1.10.6 llama-index-llms-openai==0.8.4 dspy==3.5.1 \
    haystack-ai==3.4.1 smolagents==1.26.0 google-adk==2.17.1 huggingface_hub==2.9.0 llm==0.36 \
    requests aiohttp gunicorn==27.0.1 uvicorn==0.58.0
# It pins older SDKs.
environment crewai crewai==1.15.44

# Its recordings match the requests of these versions.
environment chatlas chatlas==0.23.0 openai==3.77.0 anthropic==2.25.0 google-genai==2.14.0 boto3 \
    pytest pytest-asyncio pytest-recording==0.15.0 vcrpy==10.0.0 syrupy tenacity pillow
peer=$tools/programs/chatlas
if [ ! -d "$peer/source/tests" ]; then
    python -m pip download --quiet --no-deps --no-binary chatlas --dest "$peer" chatlas==0.23.0 </dev/null
    mkdir -p "$peer/source"
    tar -xzf "$peer/chatlas-0.23.0.tar.gz" -C "$peer/source" --strip-components=1 \
        chatlas-0.23.0/tests chatlas-0.23.0/pytest.ini
fi
SETUP
