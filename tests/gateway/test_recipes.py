"""The manual's own examples, as they are printed there."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from msgspec import structs

from lastword.gateway import metrics
from lastword.gateway.config import Config, load
from lastword.testing import TEXT, FakeProvider
from tests.gateway.running import PATIENCE, running
from tests.support import needs, sdks
from tests.support.model_servers import llama_cpp  # noqa: F401

MANUAL = (Path(__file__).parents[2] / "docs" / "gateway.md").read_text()


def example(language, word):
    blocks = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    (block,) = (block for block in blocks if word in block)
    return block


def run(command, code, gateway, **options):
    environment = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}
    code = code.replace("http://127.0.0.1:8787", gateway.url)
    return subprocess.check_output(
        [*command, code], env=environment, text=True, timeout=PATIENCE, **options
    )


def curl(gateway):
    needs.program("curl")
    head, _, body = run(["bash", "-c"], example("sh", "curl"), gateway).partition("\n\n")
    assert "Lastword-Finish: stop" in head and "Lastword-Attempts: 2" in head
    return json.loads(body)["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    with FakeProvider() as fake, running(folder, "--upstream", fake.url) as gateway:
        yield fake, gateway


def test_curl(served):
    fake, gateway = served
    fake.clear()
    assert curl(gateway) == TEXT


@pytest.mark.parametrize("package", ["openai", "@anthropic-ai/sdk"])
def test_node(served, package):
    fake, gateway = served
    node = [needs.program("node"), "--input-type=module", "--eval"]
    code, folder = example("js", f'"{package}"'), needs.tool_path("node-sdks")
    fake.clear()
    assert run(node, code, gateway, cwd=folder) == TEXT + "\n"
    fake.clear()
    fake.answer().unknown_reason(10)
    assert run(node, code, gateway, cwd=folder) == "Not whole: unknown\n"


@pytest.mark.real_model
def test_a_real_llama_cpp(llama_cpp, tmp_path):  # noqa: F811
    with running(tmp_path, "--upstream", llama_cpp.url) as gateway:
        assert "Paris" in curl(gateway)
        ask = {
            "prompt": "Name the capital of France and describe it briefly.",
            "stream": True,
            "guard": False,
        }
        ask["extra"] = {"temperature": 0}
        direct = sdks.call("openai-chat", llama_cpp.url, cap=200, **ask)
        continued = sdks.call("openai-chat", gateway.url, cap=8, **ask)
    assert (continued.error, continued.reason, continued.text) == (None, "stop", direct.text)
    assert len(gateway.lines(outcome="repaired")) == 2


def test_the_config_file_loads_and_shows_the_true_defaults(tmp_path):
    (tmp_path / "gateway.toml").write_text(example("toml", "upstreams"))
    config = load(str(tmp_path / "gateway.toml"))
    not_defaults = ("upstreams", "admin_host", "admin_port", "journal", "policy")
    assert config == structs.replace(Config(), **{k: getattr(config, k) for k in not_defaults})


def test_every_metric_and_error_code_is_in_the_manual():
    source = "".join(file.read_text() for file in Path(metrics.__file__).parent.glob("*.py"))
    codes = re.findall(r'GatewayError\(\s*\w+,\s*"(\w+)"', source)
    names = [family.name for family in metrics.Metrics().registry.collect()]
    assert len(codes) > 10 and [word for word in codes + names if f"`{word}" not in MANUAL] == []


@pytest.mark.parametrize(
    "way_out", [{"store": False}, {"extra_headers": {"Lastword-Delivery": "buffered"}}]
)
def test_the_responses_helper_takes_a_repaired_stream(served, way_out):
    fake, gateway = served
    fake.clear()
    fake.answer().reset()
    with (
        sdks.make_client("openai-responses", gateway.url, guard=False) as client,
        client.responses.stream(model="m", input="Go.", **way_out) as stream,
    ):
        assert stream.get_final_response().output_text == TEXT
