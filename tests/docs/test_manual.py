"""The manual's examples run, and its tables agree with the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import lastword
from lastword.cli.main import app
from lastword.diagnosis.rules import RULES
from lastword.dialects import DIALECTS
from lastword.dialects.reasons import WORDS
from lastword.limits import LIMITS, MIB
from lastword.testing import FakeProvider
from tests.support import needs

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Its examples are tests, which tests/testing runs.
RUN_ELSEWHERE = ("testing.md",)


def page(name):
    return (ROOT / "docs" / name).read_text()


def examples(path):
    return re.findall(r"^```python\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)


def table_under(heading, text):
    """The rows of the first table under a heading, as the words that each cell has in backticks."""
    table = re.search(r"(^\|.*\n)+", text.partition(f"# {heading}\n")[2], re.MULTILINE)[0]
    rows = [line.strip("|").split("|") for line in table.splitlines()[2:]]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row] for row in rows]


@pytest.mark.parametrize(
    "path", [p for p in PAGES if examples(p) and p.name not in RUN_ELSEWHERE], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order(path, tmp_path):
    if path.name == "frameworks.md":
        needs.package("langchain")
    (tmp_path / "example.py").write_text("\n".join(examples(path)))
    with FakeProvider() as fake:
        result = subprocess.run(
            [sys.executable, "example.py"],
            cwd=tmp_path,
            env=os.environ | fake.environment(),
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`]*`", "", path.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        found = path.parent / target if target else path
        assert found.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", found.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_table_of_reasons():
    listed = [[list(words), [m.finish], [m.cause] if m.cause else []] for m, words in WORDS.items()]
    assert table_under("Providers' reasons", page("endings.md")) == listed


def test_the_table_of_rules():
    rows = table_under("When evidence overrules the label", page("endings.md"))
    assert [row[0] for row in rows] == [[rule.name] for rule in RULES]


def test_the_table_of_finishes():
    rows = table_under("Finishes and causes", page("endings.md"))
    assert [row[0][0] for row in rows] == list(lastword.Finish)
    assert {cause for row in rows for cause in row[1]} == set(lastword.Cause)


def test_the_table_of_policy_fields():
    rows = table_under("Policy", page("guard.md"))
    assert tuple(row[0][0] for row in rows) == lastword.Policy.__struct_fields__


def test_the_reference_has_every_name_flag_and_limit():
    reference = page("reference.md")
    names = [*lastword.__all__, *lastword.audit.__all__, *lastword.testing.__all__, *DIALECTS]
    for name in (*names, *lastword.Ending.__struct_fields__):
        assert re.search(rf"`(\w+\.)*{name}\b", reference), name
    for name, command in typer.main.get_command(app).commands.items():
        section = reference.partition(f"### lastword {name}\n")[2].partition("\n#")[0]
        for flag in (flag for option in command.params for flag in option.opts if "--" in flag):
            assert f"`{flag}" in section, (name, flag)
    for name in LIMITS.__struct_fields__:
        assert f"{getattr(LIMITS, name) // MIB} Mi" in reference, name
