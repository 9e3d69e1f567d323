"""`lastword demo`."""

import json
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

import lastword
from lastword.cli.output import needs_extra, printable

if TYPE_CHECKING:
    from lastword.testing import FakeProvider, Turn

_TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": {}}}]
_INVOICE = json.dumps({"lines": [{"part": f"bolt-{n}", "count": n * 7} for n in range(1, 9)]})
_SHOWN = 21  # Characters from the end of an answer.


class Scene(NamedTuple):
    title: str
    script: Callable[["FakeProvider"], "Turn"]
    request: dict[str, Any]


def _write_file(fake: "FakeProvider") -> "Turn":
    content = "".join(f"port_{n} = {8000 + n}\n" for n in range(20))
    return fake.tool_call("write_file", path="app.cfg", content=content)


_STREAM = {"stream": True}
SCENES = (
    Scene("max_tokens is too small", lambda fake: fake.answer(), {"max_tokens": 60}),
    Scene("The stream just stops", lambda fake: fake.answer().close(at=90), _STREAM),
    Scene("The connection is reset", lambda fake: fake.answer().reset(at=120), _STREAM),
    Scene("An error in mid-stream", lambda fake: fake.answer().error(at=150), _STREAM),
    Scene(
        "JSON is cut",
        lambda fake: fake.answer(_INVOICE),
        {"max_tokens": 40, "response_format": {"type": "json_object"}},
    ),
    Scene(
        "A cut tool call is labelled whole",
        lambda fake: _write_file(fake).mislabel("tool_calls"),
        {"max_tokens": 40, "tools": _TOOLS},
    ),
    Scene(
        "Reasoning takes the whole budget",
        lambda fake: fake.answer().reasoning(tokens=300),
        {"max_tokens": 256},
    ),
    Scene("The model loops", lambda fake: fake.answer().loop(at=21), {"max_tokens": 400}),
    Scene("A filter ends the answer", lambda fake: fake.answer().filter(at=45), _STREAM),
    Scene("A reason nobody knows", lambda fake: fake.answer().unknown_reason(at=70), {}),
)


class Outcome(NamedTuple):
    headline: str
    detail: str
    style: str
    whole: bool = False
    raised: bool = False


def command() -> None:
    """Show each common fault through the openai SDK, without and with the guard. Needs no key."""
    with needs_extra("demo"):
        import openai
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from lastword.testing import FakeProvider

    # The table says what the guard would log.
    logging.getLogger("lastword").setLevel(logging.ERROR)
    table = Table(box=box.HORIZONTALS, show_edge=False, show_lines=True, pad_edge=False)
    table.add_column("What goes wrong", max_width=17)
    table.add_column("OpenAI()")
    table.add_column("lastword.guard(OpenAI())")
    rows = []
    with (
        FakeProvider() as fake,
        openai.DefaultHttpxClient(trust_env=False) as http,  # A proxy cannot reach our loopback.
    ):
        plain = openai.OpenAI(base_url=fake.url, api_key="none", http_client=http)
        clients = plain, lastword.guard(plain)
        for scene in SCENES:
            rows.append(row := [_play(scene, fake, client) for client in clients])
            cells = (Text.assemble((o.headline, o.style), "\n", (o.detail, "dim")) for o in row)
            table.add_row(scene.title, *cells)
    console = Console(highlight=False, markup=False)
    console.print("The real openai SDK, against a fake provider on this machine. A percentage is")
    console.print("how much of the answer came back; after it stands the finish_reason.\n")
    console.print(table)
    console.print()
    for name, outcomes in zip(("Without", "With"), zip(*rows, strict=True), strict=True):
        whole, raised = sum(o.whole for o in outcomes), sum(o.raised for o in outcomes)
        cut = len(outcomes) - whole - raised
        counts = f"{whole} whole, {raised} raised, {cut} returned cut with no error"
        console.print(f"{name + ' the guard:':19}{counts}")
    console.print("\nIn your code:      client = lastword.guard(OpenAI())")
    raise typer.Exit(0 if all(guarded.whole or guarded.raised for _, guarded in rows) else 1)


def _play(scene: Scene, fake: "FakeProvider", client: Any) -> Outcome:
    import openai

    fake.clear()
    turn = scene.script(fake)
    expected = turn.calls[0][1] if turn.calls else turn.texts[0]
    try:
        got, reason = _ask(client, scene.request)
    except lastword.IncompleteResponse as error:
        return Outcome(f"raises {type(error).__name__}", error.ending.summary, "cyan", raised=True)
    except openai.OpenAIError as error:
        return Outcome(f"raises {type(error).__name__}", "and stops there", "yellow", raised=True)
    if got == expected:
        return Outcome(f"whole, in {len(fake.requests)} requests", _end_of(got), "green", True)
    share = f"{len(got) / len(expected):.0%}" if expected.startswith(got) else "junk"
    return Outcome(f"returns {share}, {reason or 'no reason'}", _end_of(got), "red")


def _ask(client: Any, request: dict[str, Any]) -> tuple[str, str | None]:
    """What an ordinary caller is left with: the text or the call's arguments, and the reason."""
    messages = [{"role": "user", "content": "Go ahead."}]
    reply = client.chat.completions.create(model="demo", messages=messages, **request)
    if request.get("stream"):
        choices = [choice for chunk in reply for choice in chunk.choices]
        return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason
    [choice] = reply.choices
    calls = choice.message.tool_calls
    return calls[0].function.arguments if calls else choice.message.content, choice.finish_reason


def _end_of(text: str) -> str:
    return "..." + printable(text[-_SHOWN:]) if text else "(nothing)"
