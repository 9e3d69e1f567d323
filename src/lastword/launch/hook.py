"""What a Python process does at its start under `lastword run`."""

import atexit
import os
from typing import TypedDict

from lastword import telemetry
from lastword.drivers import unread
from lastword.guarding.process import install
from lastword.launch.tally import Kind, Sheet
from lastword.policy import Policy


class Settings(TypedDict):
    """From `lastword run` to each Python process, as JSON in the variable LASTWORD_RUN."""

    folder: str
    """For the tally."""
    config: str | None
    observe: bool
    journal: str | None
    variables: dict[str, tuple[str | None, str]]
    """The value that each had, and the one that it was given for the private gateway."""
    python: str | None
    packages: dict[str, str]
    """The folder of each package that a Python of the same version may borrow."""


def start(settings: Settings) -> None:
    policy = Policy()
    if settings["config"]:
        from lastword.config import load

        policy = load(settings["config"]).policy
    if settings["observe"]:
        policy = Policy.observe(label=policy.label, reasons=policy.reasons)
    install(policy.replace(journal=settings["journal"]), config=settings["config"])

    sheet = Sheet(settings["folder"])
    telemetry.record_sinks.append(lambda record: sheet.add(Kind.of(record)))
    atexit.register(_add_unread, sheet)

    # This process needs no gateway, and its SDKs should see the real host.
    for name, (before, given) in settings["variables"].items():
        if os.environ.get(name) == given:
            del os.environ[name]
            os.environ.update({} if before is None else {name: before})


def _add_unread(sheet: Sheet) -> None:
    for route, calls in unread.counts().items():
        sheet.add(Kind(route, "unread"), calls)
