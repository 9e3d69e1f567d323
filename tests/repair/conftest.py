import pytest

from lastword.repair import memory
from lastword.testing import FakeProvider


@pytest.fixture
def fake():
    memory.forget()
    with FakeProvider(strict=True) as provider:
        yield provider
        assert provider.wait_idle(connections=False)
