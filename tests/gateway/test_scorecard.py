"""Unguarded SDKs get through the gateway what guarded ones get in the process."""

import json
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from benchmarks import scorecard
from lastword.testing import TEXT, FakeProvider
from tests.gateway.running import running
from tests.support import needs, sdks, wire

NODE_ROUTES = ["openai-chat", "openai-responses", "anthropic"]
SCORED = [*sdks.DIALECT_ROUTES, "mistral", "cohere-v1"]
PYTHON_ROUTES = [*SCORED, "anthropic-vertex", "boto-invoke", "ollama-generate"]

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def results(cells):
    return {(cell.route, cell.scenario): (cell.verdict, cell.requests) for cell in cells}


@cache
def in_the_process(route):
    return results(scorecard.score([route]))


def assert_same_through_a_gateway(routes, call, folder, monkeypatch):
    @contextmanager
    def front(upstream, fields):
        config = "".join(f"policy.{key} = {json.dumps(value)}\n" for key, value in fields.items())
        with running(folder / str(len(fields)), "--upstream", upstream, config=config) as gateway:
            yield gateway.url

    expected = {place: cell for route in routes for place, cell in in_the_process(route).items()}
    monkeypatch.setattr(sdks, "call", call)
    cells = scorecard.score(routes, front=front)
    assert [vars(cell) for cell in cells if cell.broken_promise] == []
    assert results(cells) == expected


def test_python_sdks(tmp_path, monkeypatch):
    def call(route, plain=sdks.call, **ask):
        seen = plain(route, **ask)
        # Mistral's SDK knows no error event. It raises over the shape, with the event in `body`.
        if route == "mistral" and seen.error:
            seen.error = Exception(seen.error.body)
        return seen

    assert_same_through_a_gateway(SCORED, call, tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def node_call():
    """`sdks.call`, with the request that the Python SDK would send made by the Node SDK."""
    script = Path(__file__).with_name("node_client.mjs")
    command = [needs.program("node"), script, needs.tool_path("node-sdks")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    python_call = sdks.call
    with subprocess.Popen(command, **pipes) as node, FakeProvider() as recorder:
        recording = {
            route: sdks.make_client(route, recorder.url, guard=False) for route in NODE_ROUTES
        }

        def call(route, url=None, *, client=None, guard=False, **ask):
            python_call(route, client=recording[route], **ask)
            url = url or f"http://127.0.0.1:{client.base_url.port}"
            order = {"route": route, "url": url, "body": recorder.requests[-1].json}
            print(json.dumps(order), file=node.stdin, flush=True)
            got = json.loads(node.stdout.readline())
            seen = sdks.Seen(got["text"], got["reason"], got["error"] and Exception(got["error"]))
            for part in got["calls"]:
                seen.add_call(*part)
            return seen

        yield call


def test_node_sdks(tmp_path, node_call, monkeypatch):
    assert_same_through_a_gateway(NODE_ROUTES, node_call, tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def eager(tmp_path_factory):
    with FakeProvider() as fake:
        folder, config = tmp_path_factory.mktemp("eager"), "timeouts.keep_alive = 0.02"
        with running(folder, "--upstream", fake.url, config=config) as gateway:
            yield fake, gateway


def test_a_pause_brings_keep_alives(eager, http):
    fake, gateway = eager
    for path, keep_alive in (("/v1/chat/completions", ":"), ("/v1/messages", "event: ping")):
        fake.clear()
        fake.answer().stall(0, seconds=0.5)
        reply = http.post(gateway.url + path, json=wire.ask(stream=True, max_tokens=999))
        assert reply.text.startswith(keep_alive)


@pytest.mark.parametrize("route", [*PYTHON_ROUTES, *(f"node {route}" for route in NODE_ROUTES)])
def test_sdks_take_keep_alives_and_raise_on_an_error_after_them(eager, request, route):
    fake, gateway = eager
    call = request.getfixturevalue("node_call") if " " in route else sdks.call
    route = route.removeprefix("node ")
    fake.clear()
    fake.answer().stall(0, seconds=0.12)
    seen = call(route, gateway.url, guard=False, stream=True)
    assert (seen.error, seen.text) == (None, TEXT)
    for at in (0, 20):
        fake.clear()
        fake.delay = 0.12 if at == 0 else 0
        fake.answer().unknown_reason(at)
        seen = call(route, gateway.url, guard=False, stream=True)
        fake.delay = 0
        assert seen.error and len(fake.requests) == 1
        assert seen.text == TEXT[: 4 * at]
