"""Programs that know nothing of lastword get whole answers under `lastword run`.

Their environments do not have lastword installed, so they borrow it.
"""

import json
from pathlib import Path

import pytest

from lastword.testing import TEXT
from tests.support import needs
from tests.support.launching import RUN, environment, finished

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).parent.parent / "programs"
# How many cases each has.
CASES = {
    "sdks": 34,
    "langchain": 20,
    "llama_index": 4,
    "dspy": 5,
    "crewai": 4,
    "haystack": 4,
    "smolagents": 2,
    "adk": 4,
    "huggingface_hub": 4,
    "plain_http": 4,
}


def tool(name, venv="frameworks"):
    return needs.tool_path(f"programs/{venv}/bin/{name}")


def script(fake, cases):
    """Each case's first answer is cut, and its second is dropped."""
    for _ in range(cases):
        fake.answer(TEXT).cut(at=40)
        fake.answer(TEXT).close(at=60)


def answers_in(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith('["')]


def check(fake, result, cases):
    answers = answers_in(result)
    assert [name for name, text in answers if text != TEXT] == [] and len(answers) == 2 * cases
    assert [sent.fault for sent in fake.requests if sent.fault] == ["cut", "close"] * cases
    assert f"lastword: {2 * cases} calls, {2 * cases} repaired\n" in result.stderr


@pytest.mark.parametrize("name", CASES)
def test_a_python_program(fake, tmp_path, name):
    python = tool("python", "crewai" if name == "crewai" else "frameworks")
    script(fake, CASES[name])
    result = finished(
        [*RUN, "--", python, PROGRAMS / f"with_{name}.py"], environment(fake, tmp_path)
    )
    check(fake, result, CASES[name])


def test_a_node_script(fake, tmp_path):
    modules = str(needs.tool_path("node-sdks/node_modules"))
    command = [needs.program("node"), PROGRAMS / "with_node.cjs"]
    script(fake, 4)
    check(fake, finished([*RUN, "--", *command], environment(fake, tmp_path, NODE_PATH=modules)), 4)


@pytest.mark.parametrize(
    ("fault", "options"), [("cut", ["--no-stream"]), ("close", ["--async"]), ("close", [])]
)
def test_the_llm_command(fake, tmp_path, fault, options):
    getattr(fake.answer(TEXT), fault)(at=40)
    command = [tool("llm"), "--no-log", "-m", "gpt-4o-mini", *options, "Tell me."]
    result = finished([*RUN, "--", *command], environment(fake, tmp_path))
    assert result.stdout.strip() == TEXT and "lastword: 1 call, 1 repaired" in result.stderr


def test_without_lastword_the_same_script_is_cut(fake, tmp_path):
    script(fake, 2)
    command = [tool("python"), PROGRAMS / "with_smolagents.py"]
    first = json.loads(finished(command, environment(fake, tmp_path)).stdout.splitlines()[1])
    assert first == ["openai", TEXT[:160]]
