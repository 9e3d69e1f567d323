from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.examples.launch import run


def test_a_call_longer_than_the_cap_runs_once_and_whole(tmp_path):
    result = run("tool_loop.py", tmp_path, "Write a story.")
    assert result.returncode == 0
    assert "length (output_budget)" in result.stderr
    assert result.stdout.splitlines() == [
        f"wrote 'story.txt': {len(TEXT)} characters",
        "The story is in story.txt.",
    ]
    assert (tmp_path / "story.txt").read_text() == TEXT


def test_nothing_of_a_turn_that_stays_cut_is_run(tmp_path):
    with FakeProvider() as fake:
        turn = fake.tool_call("write_file", name="first.txt", content="Whole.")
        turn.tool_call("write_file", name="second.txt", content=TEXT).cut(at=100, times=ALWAYS)
        result = run("tool_loop.py", tmp_path, "Write two files.", fake=fake)
    assert result.returncode == 1
    assert "nothing of the last turn was run: length" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_wrong_call_is_answered_with_an_error(tmp_path):
    with FakeProvider(strict=True) as fake:
        turn = fake.tool_call("write_file", name="../outside.txt", content="x")
        turn.tool_call("write_file", name="..", content="x").tool_call("write_file", name="a")
        fake.answer("Sorry.")
        assert run("tool_loop.py", tmp_path / "out", "Write.", fake=fake).stdout == "Sorry.\n"
        results = fake.requests[-1].json["messages"][-1]["content"]
    assert [result["is_error"] for result in results] == [True] * 3
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]
