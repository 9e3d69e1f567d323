# shellcheck shell=bash
# The recorders, instrumentors and further SDKs of tests/clients.

python -m pip install -q vcrpy==10.0.0 respx==0.23.1 groq==1.7.0 detect-agent==0.6.0 </dev/null
# Without their dependencies, whose pins would move packages that other tests need.
python -m pip install -q --no-deps together==3.7.0 \
    opentelemetry-instrumentation==0.67b2 opentelemetry-util-http==0.67b2 \
    opentelemetry-instrumentation-httpx==0.67b1 opentelemetry-instrumentation-requests==0.67b2 \
    opentelemetry-instrumentation-aiohttp-client==0.66b3 </dev/null
