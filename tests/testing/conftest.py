import pytest

from lastword.repair.memory import forget
from lastword.testing import FakeProvider


@pytest.fixture
def fake():
    forget()
    with FakeProvider(strict=True) as provider:
        yield provider
