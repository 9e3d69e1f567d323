"""Finds out what a route to a model really does to its answers."""

from lastword.probe.report import Check, Cost, Report, Status, Unreachable
from lastword.probe.run import Probe
from lastword.probe.target import Target

__all__ = ["Check", "Cost", "Probe", "Report", "Status", "Target", "Unreachable"]
