"""The pytest plugin: the `fake_llm` fixture, and the `each_fault` marker.

It stands outside the package, so that a suite which uses neither never imports lastword.
"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from lastword.testing import FakeProvider

# Without a timeout of its own, the code under test would wait for ever.
_ONLY_BY_NAME = ("stall",)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "each_fault(*names, without=()): run the test once per fault of fake_llm's first answer",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("each_fault")
    if marker is None:
        return
    if "fake_llm" not in metafunc.fixturenames:
        pytest.fail(f"{metafunc.definition.name}: each_fault needs fake_llm.", pytrace=False)
    try:
        names = _faults(*marker.args, **marker.kwargs)
    except (TypeError, ValueError) as error:
        problem = f"{metafunc.definition.name}: each_fault: {error}"
        raise pytest.fail.Exception(problem, pytrace=False) from None
    metafunc.parametrize("fake_llm", names, indirect=True)


def _faults(*names: str, without: str | tuple[str, ...] = ()) -> list[str]:
    from lastword.testing.faults import FAULTS, fault_named

    left_out = (without,) if isinstance(without, str) else without
    for name in (*names, *left_out):
        fault_named(str(name))
    chosen = names or [name for name in FAULTS if name not in _ONLY_BY_NAME]
    return [name for name in chosen if name not in left_out]


@pytest.fixture
def fake_llm(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator["FakeProvider"]:
    """A lastword.testing.FakeProvider on a loopback port, which the SDKs' variables point to."""
    from lastword.testing import FakeProvider

    with FakeProvider(fault=getattr(request, "param", None)) as fake:
        for name, value in fake.environment().items():
            monkeypatch.setenv(name, value)
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if exempt != "*":
            for name in ("no_proxy", "NO_PROXY"):
                monkeypatch.setenv(name, f"{exempt},127.0.0.1" if exempt else "127.0.0.1")
        yield fake
    if fake.fault and not any(received.fault for received in fake.requests):
        pytest.fail(
            f"No request met the fault {fake.fault!r}, so the test showed nothing. "
            "Make the client inside the test, or give it fake_llm.url.",
            pytrace=False,
        )
