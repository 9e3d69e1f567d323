"""chatlas's own tests, which replay real traffic through vcrpy, pass under `lastword run`."""

import re

import pytest

from lastword.profiles.base_urls import BASE_URLS
from tests.support import needs
from tests.support.launching import RUN, environment, finished

pytestmark = pytest.mark.slow

# Its Bedrock and Cloudflare files are left out: they call the real service when they are imported.
FILES = (
    "chat otel parallel_chat stream_controller provider_anthropic provider_azure provider_deepseek "
    "provider_google provider_huggingface provider_mistral provider_openai "
    "provider_openai_completions provider_openrouter"
)
# Their requests no longer match their recordings, with or without lastword.
STALE = (
    "test_provider_anthropic.py::test_anthropic_nested_data_model_extraction",
    "test_provider_openai.py::test_openai_web_search",
)


def test_they_pass_and_their_calls_are_judged(fake, tmp_path):
    command = [
        needs.tool_path("programs/chatlas/bin/python"),
        *["-m", "pytest", "-q", "-m", "vcr", "-p", "no:cacheprovider", "--tb=line"],
        *["--record-mode=none", "--block-network"],
        *(f"tests/test_{name}.py" for name in FILES.split()),
        *(f"--deselect=tests/{name}" for name in STALE),
    ]
    # The recordings name the providers' own hosts.
    changes = {entry.variable for entry in BASE_URLS} | {"OTEL_SDK_DISABLED"}
    env = {
        name: value
        for name, value in environment(fake, tmp_path).items()
        if name not in changes and not name.endswith(("_BASE_URL", "_BEDROCK_RUNTIME"))
    }
    result = finished([*RUN, "--", *command], env, cwd=needs.tool_path("programs/chatlas/source"))
    assert result.returncode == 0, result.stdout[-3000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 100
    assert int(re.search(r"lastword: \d+ calls, (\d+) whole", result.stderr)[1]) > 200
    assert fake.requests == []
