"""A fake provider that speaks every dialect, and ends its answers in every way there is.

with FakeProvider() as fake:
    fake.answer(TEXT).reset(at=120)
    client = OpenAI(base_url=fake.url, api_key="fake")
"""

from lastword.testing.dialects.composer import Message
from lastword.testing.faults import FAULT_HEADER, FAULTS
from lastword.testing.provider import FakeProvider
from lastword.testing.received import Received
from lastword.testing.script import ALWAYS, Turn
from lastword.testing.unscripted import TEXT

__all__ = [
    "ALWAYS",
    "FAULTS",
    "FAULT_HEADER",
    "TEXT",
    "FakeProvider",
    "Message",
    "Received",
    "Turn",
]
