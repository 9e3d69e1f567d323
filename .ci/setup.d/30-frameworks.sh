# shellcheck shell=bash
# The frameworks of tests/frameworks and docs/frameworks.md, beside the SDKs they are tested with.

python -m pip install -q \
    openai==3.77.0 anthropic==2.25.0 \
    langchain==1.7.1 langchain-core==1.9.8 langchain-openai==1.8.11 langchain-anthropic==1.9.3 \
    langgraph==1.3.6 pydantic-ai-slim==2.85.0 instructor==1.18.0 litellm==1.115.1 \
    openai-agents==0.30.0 </dev/null
