"""However a real model's answer is cut, the guarded SDK returns exactly the uncut one."""

from functools import cache
from typing import NamedTuple

import pytest

import lastword
from lastword.repair import memory
from tests.real.cutting_proxy import cutting_proxy
from tests.real.routes import ROUTES
from tests.support.model_servers import llama_cpp, ollama  # noqa: F401

pytestmark = pytest.mark.real_model

# Greedy answers differ between processors, so each server takes the first ones that end in time.
PROMPTS = (
    "Define gravity in one sentence.",
    "Write a haiku about rain.",
    "What is the boiling point of water?",
    "Count from 1 to 12, separated by commas.",
    "Write a two-line poem about the moon.",
    "What is photosynthesis? One sentence.",
    "What is the largest ocean?",
    "Rewrite formally: hey, the meeting moved to 3pm, see you there, bring the slides",
    "What is a volcano? One sentence.",
    "Say good morning to a friend in two sentences.",
    "Why do cats purr? One sentence.",
    "What is a noun? Answer in one sentence.",
    "Define democracy in one sentence.",
    "Define inflation in one sentence.",
    "What is a glacier? One sentence.",
    "Define friction in one sentence.",
    "What is a verb? Answer in one sentence.",
    "Define evolution in one sentence.",
    "What is an atom? One sentence.",
    "Define erosion in one sentence.",
)
AMPLE = 80
SHORTEST = 18


class Uncut(NamedTuple):
    messages: list
    text: str
    tokens: int
    stream_bytes: int


@cache
def tokens_of_answer(url, model, prompt):
    with ROUTES["chat"].client(url) as client:
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(
            model=model, messages=messages, max_tokens=AMPLE, temperature=0
        )
    return reply.usage.completion_tokens


class Setup:
    def __init__(self, url, route, proxy, model, count):
        self.url, self.route, self.proxy, self.model = url, route, proxy, model
        self.answers = []
        with route.client(proxy.url) as client:
            for prompt in PROMPTS:
                if len(self.answers) < count:
                    self.add_uncut_answer(client, prompt)
        assert len(self.answers) == count

    def add_uncut_answer(self, client, prompt):
        messages = [{"role": "user", "content": prompt}]
        tokens = tokens_of_answer(self.url, self.model, prompt)
        if SHORTEST <= tokens < AMPLE:
            before = self.proxy.relayed
            text = self.route.ask(client, self.model, messages, AMPLE, True)
            self.answers.append(Uncut(messages, text, tokens, self.proxy.relayed - before))

    def check(self, uncut, cap, stream, first_finish, **policy):
        with (
            lastword.guard(self.route.client(self.proxy.url), **policy) as client,
            lastword.capture() as endings,
        ):
            text = self.route.ask(client, self.model, uncut.messages, cap, stream)
        assert text == uncut.text
        assert endings[-1].complete
        assert endings[-1].attempts[0].finish == first_finish
        return endings[-1]


SETUPS = [
    ("llama_cpp", "chat", "model"),
    ("llama_cpp", "responses", "model"),
    ("ollama", "native", "model"),
    ("ollama", "native", "model_ignoring_prefill"),
    ("ollama", "chat", "model"),
    ("ollama", "messages", "model"),
]


@pytest.fixture(
    scope="module",
    params=[
        # One answer from each server in every run, and ten from each setup in the slow run.
        (*SETUPS[0], 1),
        (*SETUPS[2], 1),
        *(pytest.param((*setup, 10), marks=pytest.mark.slow) for setup in SETUPS),
    ],
    ids=lambda setup: "-".join(map(str, setup)),
)
def setup(request):
    server_name, route, model, count = request.param
    server = request.getfixturevalue(server_name)
    memory.forget()
    with cutting_proxy(server.url) as proxy:
        yield Setup(server.url, ROUTES[route], proxy, getattr(server, model), count)


@pytest.mark.parametrize(
    ("stream", "on_length"),
    [(False, "auto"), (False, "continue"), (True, "auto")],
    ids=["buffered", "buffered and continued", "streamed"],
)
def test_too_small_a_cap(setup, stream, on_length):
    for index, uncut in enumerate(setup.answers):
        cap = 8 + (uncut.tokens - 12) * index // 10
        ending = setup.check(uncut, cap, stream, "length", on_length=on_length)
        if on_length == "continue":
            written_again = ending.attempts[-1].usage.output_tokens == uncut.tokens
            assert written_again == (setup.model == "smol-no-prefill")


def test_a_connection_cut_mid_stream(setup):
    for index, uncut in enumerate(setup.answers):
        setup.proxy.cut_after(uncut.stream_bytes * (20 + 5 * index) // 100)
        setup.check(uncut, AMPLE, True, "interrupted")
