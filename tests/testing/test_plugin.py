"""The pytest plugin and the manual's page, in a project of their own."""

import re
import subprocess
import sys
from pathlib import Path

from lastword.testing import FAULTS

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"


def run_pytest(project, source, *options):
    (project / "test_mine.py").write_text(source, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-rA", "--tb=short", *options]
    return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout


def page_as_tests():
    return "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S))


def test_the_page_runs_as_written(tmp_path):
    output = run_pytest(tmp_path, page_as_tests())
    assert re.search(r"= \d+ passed in", output), output
    assert output.count("PASSED test_mine.py::test_never_writes_half") == len(FAULTS) - 1


def test_the_pages_agent_fails_without_its_guard(tmp_path):
    source = page_as_tests().replace("client = lastword.guard(OpenAI())", "client = OpenAI()")
    output = run_pytest(tmp_path, source, "-k", "never_writes_half and (wrong_label or empty)")
    assert "FAILED test_mine.py::test_never_writes_half_a_file[wrong_label]" in output, output
    assert "1 failed, 1 passed" in output


def test_a_suite_that_does_not_use_it_never_imports_lastword(tmp_path):
    source = """
import sys
def test_plain():
    assert "pytest_lastword" in sys.modules and "lastword" not in sys.modules
"""
    assert "1 passed" in run_pytest(tmp_path, source)


def test_a_fault_that_no_request_met_fails_the_test(tmp_path):
    source = """
import pytest
@pytest.mark.each_fault("cut", "stall", "loop", without="loop")
def test_idle(fake_llm): ...
"""
    output = run_pytest(tmp_path, source)
    assert "No request met the fault 'stall'" in output
    assert "2 errors" in output


def test_mistakes_in_the_marker_are_named(tmp_path):
    marked = "import pytest\n@pytest.mark.each_fault({})\ndef test_it({}): ..."
    assert "no fault 'rest'" in run_pytest(tmp_path, marked.format("'rest'", "fake_llm"))
    assert "needs fake_llm" in run_pytest(tmp_path, marked.format("", ""))
