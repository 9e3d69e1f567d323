"""The config file's policy and rules."""

import json

import httpx
import pytest

from lastword import Policy
from lastword.config import GATEWAY_KEYS, SHARED_KEYS, ConfigError, load
from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.gateway.config import Config as GatewayConfig
from lastword.testing import TEXT
from tests.gateway.running import running

RULES = """
[policy]
max_requests = 2

[[rules]]
model = ["gpt-4o*", "o3"]
cap = { max = 64 }
policy = { accept = ["length"], marker = " [coupé]" }

[[rules]]
host = "*.Azure.com"
policy.idle_timeout = 20

[[rules]]
host = "localhost:8000"
cap = 20
policy = { accept = [], label = "local" }

[[rules]]
label = "app.billing:*"
policy.observe = true
"""
BASE = Policy(max_requests=2)
SHORT = BASE.replace(accept={"length"}, marker=" [coupé]")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "lastword.toml"


def loaded(file, text, **how):
    file.write_text(text, **{"encoding": "utf-8"} | how)
    return load(file)


def request(upstream="https://api.openai.com", model="m", cap=None):
    body = json.dumps({"model": model, "messages": [], "max_tokens": cap}).encode()
    return request_for(Route(upstream, "/chat/completions"), body)[1]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ({}, BASE),
        ({"model": "gpt-4o-mini", "cap": 64}, SHORT),
        ({"model": "gpt-4o-mini", "cap": 65}, BASE),
        ({"model": "gpt-4o-mini"}, BASE),
        ({"model": "o3-mini", "cap": 20}, BASE),
        ({"upstream": "https://a.openai.azure.com:443"}, BASE.replace(idle_timeout=20)),
        ({"upstream": "http://localhost:8001", "cap": 20}, BASE),
        (
            {"upstream": "http://localhost:8000", "model": "o3", "cap": 20},
            SHORT.replace(accept=(), label="local"),
        ),
    ],
)
def test_every_rule_that_matches_applies_and_the_later_wins(file, call, expected):
    policy, rules = loaded(file, RULES)
    assert rules.apply(policy, request(**call)) == expected


def test_a_rule_can_observe_and_no_rule_ends_observing(file):
    policy, rules = loaded(file, RULES)
    label = "app.billing:send"
    assert rules.apply(policy.replace(label=label), request()) == Policy.observe(label=label)
    local = request("http://localhost:8000", "o3", 20)
    assert rules.apply(Policy.observe(), local) == Policy.observe(label="local")


def test_the_gateways_file_serves_a_process_too(file):
    assert {*SHARED_KEYS, *GATEWAY_KEYS} == set(GatewayConfig.__struct_fields__)
    text = 'port = 9\njournal = "all.jsonl"\n[[upstreams]]\nurl = "http://127.0.0.1:1"\n'
    assert loaded(file, text).policy == Policy(journal="all.jsonl")


def test_a_file_as_editors_save_it(file):
    assert loaded(file, RULES, encoding="utf-8-sig", newline="\r\n") == loaded(file, RULES)
    with pytest.raises(ConfigError, match="save the file as UTF-8"):
        loaded(file, RULES, encoding="utf-16")


def test_a_fallbacks_key_comes_from_the_environment(file, monkeypatch):
    monkeypatch.setenv("SPARE_KEY", "k")
    text = 'policy.fallbacks = [{ url = "http://127.0.0.1:1/v1", api_key_env = "SPARE_KEY" }]'
    assert loaded(file, text).policy.fallbacks[0].api_key == "k"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[rule]]", "unknown key 'rule'; did you mean rules?"),
        ("[rules]", "rules: must be a list of tables, each under [[rules]]"),
        ("policy = 1", "policy: must be a table"),
        ("journal = 1", "journal must be a path"),
        ('[[rules]]\nmodel = "m"', "rules[0]: the key policy is missing"),
        ("[[rules]]\naccept = []", "rules[0]: unknown key 'accept'; it belongs in a policy table"),
        ("[[rules]]\nmodel = []\npolicy = {}", "rules[0].model: must be a string, or a list"),
        ('[[rules]]\nhost = "http://a"\npolicy = {}', "rules[0].host: must be a host"),
        ('[[rules]]\ncap = "<9"\npolicy = {}', "rules[0].cap: must be a whole number, or a range"),
        ("[[rules]]\ncap.below = 9\npolicy = {}", "rules[0].cap: unknown key 'below'"),
        ("[[rules]]\npolicy.delivery = 1", "rules[0].policy: delivery must be one of"),
        ("[[rules]]\npolicy.observe = false", "a rule can turn observe on, but not off"),
        ('policy.fallbacks = [{ api_key = "SECRET" }]', "did you mean api_key_env?"),
        ('policy.fallbacks = [{ api_key_env = "SECRET" }]', "must name an environment variable"),
        ('policy.fallbacks = [{ url = "http://SECRET@a" }]', "fallbacks[0]: a fallback's url"),
    ],
)
def test_a_wrong_file_names_the_place_and_the_cause(file, text, message):
    with pytest.raises(ConfigError) as caught:
        loaded(file, text)
    assert str(caught.value).startswith(f"{file}: ") and message in str(caught.value)
    assert "SECRET" not in str(caught.value)


def test_the_gateway_follows_the_rules(fake, tmp_path):
    rules = '[[rules]]\nlabel = "titles"\ncap = 20\npolicy.accept = ["length"]'
    with running(tmp_path, "--upstream", fake.url, config=rules) as gateway:

        def reason(label, cap):
            fake.answer(TEXT)
            body = {"model": "m", "messages": [{"role": "user", "content": label}]}
            reply = httpx.post(
                f"{gateway.url}/v1/chat/completions",
                json=body | {"max_tokens": cap},
                headers={"lastword-label": label},
                trust_env=False,
            )
            return reply.json()["choices"][0]["finish_reason"]

        calls = [("other", 20), ("titles", 21), ("titles", 20)]
        assert [reason(*call) for call in calls] == ["stop", "stop", "length"]
