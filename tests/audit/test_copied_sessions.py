"""Agents copy a session's history when they fork or resume it, and people copy folders."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import lastword
from tests.audit import logs


def claude_code(session, reasons, forked_from=None):
    for number, reason in enumerate(reasons):
        message = logs.message(reason, logs.SECRET * 2) | {"id": f"msg_{reason}{number}"}
        line = {"type": "assistant", "parentUuid": None, "uuid": message["id"]}
        yield line | {"sessionId": session, "message": message}


def codex(session, reasons, forked_from=None):
    def line(kind, **payload):
        return {"timestamp": logs.ISO, "type": kind, "payload": payload}

    yield line("session_meta", id=session, forked_from_id=forked_from)
    for number, reason in enumerate(reasons, 1):
        yield line("response_item", status="incomplete" if reason == "max_tokens" else "completed")
        usage = {"last_token_usage": {"input_tokens": 9}}
        usage["total_token_usage"] = {"input_tokens": 9 * number}
        yield line("event_msg", type="token_count", info=usage)


HISTORY = ["end_turn", "max_tokens"]


@pytest.mark.parametrize("agent", [claude_code, codex])
def test_a_copied_history_counts_once(tmp_path, agent):
    (tmp_path / "a").write_bytes(logs.lines(agent("a", HISTORY)))
    (tmp_path / "a copy").write_bytes(logs.lines(agent("a", HISTORY)))
    (tmp_path / "fork").write_bytes(logs.lines(agent("b", [*HISTORY, "end_turn"], "a")))
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            report = lastword.audit.run(sorted(tmp_path.iterdir()), executor=executor)
            assert (report.finish, report.repeated) == ({"stop": 2, "length": 1}, 4)


@pytest.mark.parametrize("agent", [claude_code, codex])
@pytest.mark.parametrize("pairs", [1, 10])
def test_a_history_that_is_twice_in_one_file_counts_once(audit, agent, pairs):
    report = audit(logs.lines(agent("a", HISTORY * pairs)) * 2)
    assert report.finish == {"stop": pairs, "length": pairs}


def test_two_sessions_that_are_alike_are_no_copies(audit):
    assert audit([*codex("a", HISTORY), *codex("b", HISTORY)]).total == 4
