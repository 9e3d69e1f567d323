import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from lastword.cli.main import app
from tests.support.wire import ask, chat, chat_usage, chunk, function, sse


def run(*arguments, input=None):
    return CliRunner().invoke(app, ["diagnose", *map(str, arguments)], input=input)


def test_a_whole_answer_exits_0():
    result = run("-", input=json.dumps(chat()))
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "whole: stop")


def test_the_request_sharpens_the_cause(tmp_path):
    request = tmp_path / "request.json"
    request.write_text(json.dumps(ask(max_tokens=9)), encoding="utf-8-sig")
    body = json.dumps(chat("It opens when", usage=chat_usage(9)))
    result = run("-", "--request", request, "--json", input=body)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["complete"], report["text"]) == (1, False, "It opens when")
    assert (report["finish"], report["cause"], report["raw"]) == ("length", "output_budget", "stop")


def test_a_servers_own_reason():
    body = sse(chunk("Hi."), "[DONE]")
    assert (
        run("-", input=body).exit_code,
        run("-", "--reason", "=stop", input=body).exit_code,
    ) == (1, 0)


def test_outside_text_cannot_steer_the_terminal():
    body = chat(None, "\x1b[2J", tool_calls=[function("{}", name="\x1b]0;x\n")])
    assert "\x1b" not in run("-", input=json.dumps(body)).stdout


@pytest.mark.parametrize("content", [b"", b"<html>", bytes(range(256)), b'{"a": 1}', None])
def test_bad_input_gets_one_line_and_exits_2(tmp_path, content):
    path = tmp_path / "response"
    if content is not None:
        path.write_bytes(content)
    result = run(path)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert str(path) in result.stderr


def test_half_an_emoji_in_a_call_is_printed_as_an_escape():
    body = chat(None, "tool_calls", tool_calls=[function('{"a": "\\ud83d"}')])
    result = run("-", "--json", input=json.dumps(body))
    assert json.loads(result.stdout)["tool_calls"][0]["arguments"] == {"a": "\ud83d"}


def test_a_console_that_lacks_a_character():
    done = subprocess.run(
        [sys.executable, "-m", "lastword", "diagnose", "-"],
        input=json.dumps(chat(None, "tool_calls", tool_calls=[function("{}", name="天気")])),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "") and "??" in done.stdout
