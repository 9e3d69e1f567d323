"""Makes a batch job whole, round by round, from its files alone. It sends nothing."""

from lastword.redo.files import BadBatch
from lastword.redo.run import Report, run

__all__ = ["BadBatch", "Report", "run"]
