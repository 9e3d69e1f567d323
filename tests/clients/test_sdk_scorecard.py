"""The scorecard's promise, and that its verdicts can tell when the promise is broken."""

from contextlib import nullcontext

import pytest

from benchmarks import scorecard
from tests.support.sdks import DIALECT_ROUTES

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
CLIENTS = [*DIALECT_ROUTES, "mistral", "anthropic-bedrock", "boto-invoke", "cohere-v1"]
ASYNC = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"]


@pytest.mark.parametrize(
    ("route", "asynchronous"),
    [(name, False) for name in CLIENTS] + [(name, True) for name in ASYNC],
)
def test_every_guarded_cell_is_as_promised(route, asynchronous):
    cells = scorecard.score([route], asynchronous=asynchronous)
    assert len(cells) >= 12
    assert [cell for cell in cells if cell.broken_promise] == []


def test_the_dialect_that_can_express_every_fault_recovers_eleven_and_names_three():
    verdicts = {cell.scenario: cell.verdict for cell in scorecard.score(["anthropic"])}
    raised = [number for number in range(1, 15) if verdicts[str(number)] != "REC"]
    assert raised == [10, 11, 13]
    assert {verdicts[str(number)] for number in raised} == {"RAISE"}


def test_a_front_that_does_nothing_scores_as_the_bare_sdk():
    policies = []

    def front(upstream, fields):
        policies.append(fields)
        return nullcontext(upstream)

    cells = {cell.scenario: cell for cell in scorecard.score(["openai-chat"], front=front)}
    assert policies == [{}, {"delivery": "buffered"}]
    verdicts = [cells[name].verdict for name in ("text", "1", "5", "7", "8", "14")]
    assert verdicts == ["REC", "FLAG", "WRONG", "SILENT", "RAISE", "WRONG"]
    assert all(cells[name].broken_promise for name in cells.keys() & scorecard.SCENARIOS.keys())


def test_the_command_fails_when_the_guard_does_not_repair(monkeypatch, capsys):
    assert scorecard.main(["ollama"]) == 0
    assert "| ollama | REC ×2 |" in capsys.readouterr().out
    monkeypatch.setattr("lastword.guard", lambda client, policy: client)
    assert scorecard.main(["ollama"]) == 1
    assert "ollama 7: SILENT in place of REC" in capsys.readouterr().err
