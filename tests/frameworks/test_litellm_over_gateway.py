"""LiteLLM in front of the gateway chooses the fallbacks that it would choose without it."""

import pytest

from lastword.testing import TEXT, FakeProvider
from tests.gateway.running import running
from tests.support import needs

litellm = needs.package("litellm")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("litellm")
    with FakeProvider() as fake, running(folder, "--upstream", fake.url) as gateway:
        yield fake, gateway


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("openai/gpt-4o", "/v1"),
        ("anthropic/claude-haiku-4-5", ""),
        ("gemini/gemini-2.5-pro", "/v1beta"),
    ],
)
def test_a_filter_runs_the_content_fallback(served, model, path):
    fake, gateway = served
    route = {"model": model, "api_base": gateway.url + path, "api_key": "dummy"}
    with FakeProvider() as other:
        spare = {"model": "openai/gpt-4o", "api_base": other.url + "/v1", "api_key": "dummy"}
        router = litellm.Router(
            [
                {"model_name": "first", "litellm_params": route},
                {"model_name": "spare", "litellm_params": spare},
            ],
            content_policy_fallbacks=[{"first": ["spare"]}],
            num_retries=0,
        )
        fake.clear()
        fake.answer().filter(at=20)
        reply = router.completion("first", [{"role": "user", "content": "Go."}])
        assert (reply.choices[0].message.content, len(other.requests)) == (TEXT, 1)
