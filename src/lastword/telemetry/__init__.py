"""One record a call, sent to every sink. A sink that fails never fails the call."""

import logging

from lastword.ending import Ending
from lastword.policy import Policy

log = logging.getLogger("lastword")


def report(ending: Ending, policy: Policy) -> None:
    """`ending.record` is what the sinks write."""
    if policy.on_ending:
        try:
            policy.on_ending(ending)
        except Exception as error:
            log.warning("The on_ending callback raised %s.", type(error).__name__)
