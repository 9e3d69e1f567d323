"""One run over a batch: every request's outcome, the two files, and the counts."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct, field

from lastword.ending import Cause, Finish
from lastword.policy import Policy, PolicyFields
from lastword.redo.files import BadBatch, Results, requests_in, written_whole
from lastword.redo.replay import MADE_ID, Pending, Whole, outcome_of


class Obstacle(Struct, frozen=True):
    """Why some requests cannot be repaired."""

    finish: Finish
    cause: Cause | None
    advice: str


class Report(Struct):
    """What became of a batch's requests."""

    requests: int = 0
    whole: int = 0
    repaired: int = 0
    """Those of the whole ones that took more than one round."""
    pending: Counter[str] = field(default_factory=Counter)
    """The next round's requests, by what was wrong with the latest result."""
    unrepaired: dict[Obstacle, list[str]] = {}
    """The ids, by what stands in the way."""
    unreadable: dict[Path, list[int]] = {}
    """The numbers of the results' lines that were passed over."""
    unmatched: int = 0
    """Results under an id that no request has, or has had under these options."""

    @property
    def complete(self) -> bool:
        return self.whole == self.requests


def run(
    batch: Path,
    results: Sequence[Path],
    next_round: Path | None,
    merged: Path | None,
    reasons: Mapping[str, str],
    bounds: PolicyFields,
) -> Report:
    """Raises BadBatch, OSError, or ValueError for bounds that cannot be used."""
    # Prefill is left out: finding whether it works would take a round of its own.
    usual = Policy(seams=set(Policy().seams) - {"prefill"}, max_wait=math.inf, reasons=reasons)
    chosen = usual if usual.replace(**bounds) == usual else usual.replace(**bounds)
    _check_outputs([batch, *results], [path for path in (next_round, merged) if path])
    with ExitStack() as closing:
        found = Results(results, closing)
        next_file = closing.enter_context(written_whole(next_round))
        merged_file = closing.enter_context(written_whole(merged))
        report = Report(unreadable=found.unreadable)
        for line in requests_in(batch):
            if MADE_ID.search(line.id):
                raise BadBatch(f"{batch} was written by --next. Give the first round's input.")
            report.requests += 1
            match outcome := outcome_of(line, found, usual, chosen):
                case Whole(result, repaired):
                    merged_file.write(result + b"\n")
                    report.whole += 1
                    report.repaired += repaired
                case Pending(request, why):
                    next_file.write(request + b"\n")
                    report.pending[why] += 1
                case _:
                    obstacle = Obstacle(outcome.finish, outcome.cause, outcome.advice)
                    report.unrepaired.setdefault(obstacle, []).append(line.id)
            found.forget_asked()
        report.unmatched = found.left
        if found.count and report.unmatched == found.count:
            raise BadBatch(f"no result has the id of a request in {batch}. Is it another batch?")
    return report


def _check_outputs(inputs: list[Path], outputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if str(path) == "-":
            raise BadBatch("--next and --merged take the name of a file, not -.")
        if path.resolve() in taken and (path.is_file() or not path.exists()):
            raise BadBatch(f"{path} is given twice, and would be overwritten.")
        taken.add(path.resolve())
