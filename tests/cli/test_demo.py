import os
import subprocess
import sys

from typer.testing import CliRunner

import lastword
from lastword.cli.main import app


def test_the_demo_shows_the_difference_in_80_columns_of_any_terminal():
    settings = {"COLUMNS": "80", "PYTHONIOENCODING": "ascii", "HTTP_PROXY": "http://127.0.0.1:9"}
    environment = {k: v for k, v in os.environ.items() if "OPENAI" not in k} | settings
    command = [sys.executable, "-m", "lastword", "demo"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "Without the guard: 0 whole, 2 raised, 8 returned cut" in done.stdout
    assert "With the guard:    7 whole, 3 raised, 0 returned cut" in done.stdout
    assert "length (repetition_loop)" in done.stdout


def test_the_verdicts_come_from_the_calls(monkeypatch):
    monkeypatch.setattr(lastword, "guard", lambda client: client)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 1
    assert "With the guard:    0 whole" in result.stdout


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 2
    [line] = result.stderr.splitlines()
    assert "openai" in line and "[demo]" in line
