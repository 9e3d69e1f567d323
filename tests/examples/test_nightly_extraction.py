import json

from lastword.testing import FakeProvider
from tests.examples.launch import EXAMPLES, run


def files(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.iterdir()}


def test_failures_are_parked_and_the_next_night_tries_only_those(tmp_path):
    command = ("nightly_extraction.py", EXAMPLES / "invoices", tmp_path)
    assert run(*command).returncode == 1
    done, parked = files(tmp_path / "done"), files(tmp_path / "parked")
    assert {name: invoice["total"] for name, invoice in done.items()} == {
        "chandlery": 29,
        "glassworks": 846.2,
    }
    assert parked.keys() == {"quarry", "wicks"}
    assert parked["quarry"]["reason"].startswith("content_filter")
    assert parked["wicks"]["reason"].startswith("validation_failed")
    assert "WO-315" in parked["wicks"]["answer"]
    calls = map(json.loads, (tmp_path / "calls.jsonl").read_text().splitlines())
    assert [call["outcome"] for call in calls] == ["whole", "repaired", "raised", "whole"]

    with FakeProvider() as fake:
        fake.json({"number": "1", "lines": [], "total": 0}).http_error(400)
        assert run(*command, fake=fake).returncode == 1
        assert files(tmp_path / "parked") == {"quarry": {"reason": "BadRequestError"}}
        assert run(*command, fake=fake).returncode == 0
        assert len(fake.requests) == 3
    assert (len(files(tmp_path / "done")), files(tmp_path / "parked")) == (4, {})
