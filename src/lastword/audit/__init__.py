"""Reads the logs that a team already has, and says what was cut, why, and what to change."""

from lastword.audit.caps import CapAdvice
from lastword.audit.figures import GroupReport, Tokens
from lastword.audit.findings import Finding
from lastword.audit.report import Report
from lastword.audit.runner import run, summarize
from lastword.audit.sources import AuditError
from lastword.audit.summary import Summary

__all__ = [
    "AuditError",
    "CapAdvice",
    "Finding",
    "GroupReport",
    "Report",
    "Summary",
    "Tokens",
    "run",
    "summarize",
]
