import asyncio
import json
import logging
import subprocess
import sys
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from lastword import Finish, Policy
from lastword.record import Outcome
from lastword.telemetry import journal, report
from tests.telemetry.records import ending_of, record, repaired


@pytest.mark.parametrize("outcome", get_args(Outcome))
def test_one_line_a_call(caplog, outcome):
    faults = dict.fromkeys(["observed", "marked", "raised"], "WARNING")
    level = {"whole": "DEBUG", **faults}.get(outcome, "INFO")
    caplog.set_level(logging.DEBUG, "lastword")
    call = record(outcome=outcome, model="m", raw="stop", duration=1.5)
    report(ending_of(call), Policy())
    (line,) = caplog.records
    assert (line.name, line.levelname) == ("lastword", level)
    assert line.getMessage() == f"{outcome}: stop model='m' raw='stop' requests=1 duration=1.500"
    assert journal.decode(json.dumps({"lastword": 1, **line.lastword})) == call


def test_outside_text_cannot_break_the_line(caplog):
    caplog.set_level(logging.DEBUG, "lastword")
    nasty = "a\nb\r\x1b[2J\x85\u2028\u202e\ud83d %s %(x)d {0}' requests=9" + "x" * 10**6
    report(ending_of(repaired(label=nasty, model=nasty, raw=nasty, upstream=nasty)), Policy())
    assert len(caplog.messages) == 2
    assert all(message.isprintable() and len(message) < 1200 for message in caplog.messages)


def test_the_first_repair_under_each_label_names_accept(caplog):
    for label in ["titles", "titles", None, "chat", None, "titles"]:
        report(ending_of(repaired(label=label)), Policy())
    assert [line.lastword["label"] for line in caplog.records] == ["titles", None, "chat"]
    assert all("add 'length' to Policy.accept" in message for message in caplog.messages)


def test_a_repaired_drop_is_never_met_with_advice_to_accept_it(caplog):
    dropped = msgspec.structs.replace(repaired(), first_finish=Finish.INTERRUPTED)
    report(ending_of(dropped), Policy())
    assert "accept" not in caplog.text


def test_endless_labels_end_the_warnings(caplog):
    for n in range(1500):
        report(ending_of(repaired(label=str(n))), Policy())
    assert len(caplog.records) == 1000


@pytest.mark.parametrize("imports", ["", "import opentelemetry.trace, opentelemetry.metrics"])
def test_an_unconfigured_program_prints_the_first_repair_alone_and_imports_nothing(imports):
    script = f"""
import sys
{imports}
from lastword import Policy, telemetry
from tests.telemetry.records import *
before = set(sys.modules)
for outcome in "whole accepted observed marked raised passed left".split():
    telemetry.report(ending_of(record(outcome=outcome)), Policy())
telemetry.report(ending_of(repaired()), Policy())
telemetry.report(ending_of(repaired()), Policy())
print(set(sys.modules) - before, "opentelemetry" in sys.modules)
"""
    root = Path(__file__).parents[2]
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert run.stdout == f"set() {bool(imports)}\n"
    (warning,) = run.stderr.splitlines()
    assert "Policy.accept" in warning


def test_failing_sinks_say_so_once_without_content_and_spare_the_others(caplog, tmp_path):
    seen = []

    def on_ending(ending):
        seen.append(ending)
        raise ValueError("SECRET")

    ending = ending_of(record())
    for _ in range(3):
        report(ending, Policy(journal=tmp_path, on_ending=on_ending))
    assert seen == [ending] * 3
    about_journal, about_callback = caplog.messages
    assert str(tmp_path) in about_journal and "Is a directory" in about_journal
    assert "on_ending callback failed with ValueError" in about_callback
    assert "SECRET" not in caplog.text


def test_broken_logging_spares_the_call_and_the_other_sinks(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lastword"), "filters", [lambda line: 1 / 0])
    seen = []
    report(ending_of(repaired()), Policy(journal=tmp_path / "j", on_ending=seen.append))
    assert journal.decode((tmp_path / "j").read_bytes()) == seen[0].record


async def test_an_async_callback_runs_as_a_task(caplog):
    seen = asyncio.Queue()

    async def on_ending(ending):
        await seen.put(ending)
        raise KeyError("SECRET")

    report(ending_of(record()), Policy(on_ending=on_ending))
    assert (await seen.get()).record == record()
    await asyncio.sleep(0)
    (message,) = caplog.messages
    assert "KeyError" in message and "SECRET" not in message


def test_an_async_callback_without_a_loop_is_named(caplog):
    async def on_ending(ending):
        pass

    report(ending_of(record()), Policy(on_ending=on_ending))
    assert "no asyncio loop is running" in caplog.text
