import pytest

from lastword.telemetry import log_lines
from lastword.telemetry.seen import Seen


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(log_lines, "_repaired_labels", Seen(1000))
    monkeypatch.setattr(log_lines, "_failures", Seen(100))
