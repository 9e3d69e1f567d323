import pytest

from lastword import telemetry


@pytest.fixture
def nobody_listens(monkeypatch):
    """Other tests set OpenTelemetry's providers, which cannot be unset."""
    monkeypatch.setattr(telemetry.otel, "is_set_up", lambda: False)
