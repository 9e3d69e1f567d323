"""What all the answers together show: their last events, their usage, the cap, a cache."""

from itertools import combinations

from lastword.ending import Finish
from lastword.probe import rehearsal
from lastword.probe.apis import USAGE_OPTION
from lastword.probe.asker import Asker
from lastword.probe.exchange import TIMEOUT_STATUSES, Exchange
from lastword.probe.report import Check, Status

_FIND_IT = "--timeouts shows whether a time limit does it"


def terminal_event(asker: Asker, streams: list[Exchange]) -> Check:
    name = "terminal_event"
    begun = [one for one in streams if one.succeeded and not (one.left or one.reader.problem)]
    if any(one.ignored_stream for one in begun):
        return Check(name, Status.FAULT, "a request for a stream is answered with one JSON body")
    has_last_event = asker.target.api.has_last_event
    for faulty, fault in (
        ([one for one in begun if not one.finished], "ended with no reason or last event"),
        ([one for one in begun if one.timed_out], "stayed open after the end"),
        ([one for one in begun if one.failure], "were not closed properly"),
        (
            [one for one in begun if has_last_event and not one.reader.closed],
            "had a reason but no last event, which some clients wait for",
        ),
    ):
        if faulty:
            first = faulty[0]
            how = "" if first.finished and not first.failure else f": {first.mishap}"
            hint = f". {_FIND_IT}" if first.broke and len(faulty) < len(begun) else ""
            counted = f"{len(faulty)} of {len(begun)} streams"
            return Check(name, Status.FAULT, f"{counted} {fault}{how}{hint}")
    if not begun:
        message = f"no stream came to its end: {streams[0].mishap}"
        return Check(name, Status.UNDECIDED, message, ran=False)
    return Check(name, Status.OK, "every stream ended with its last event")


def answered(exchanges: list[Exchange]) -> Check:
    """Requests that got no answer. A stream that stops early is `terminal_event`'s."""
    name, sent = "answered", [one for one in exchanges if not one.unsent]
    lost = [
        one
        for one in sent
        if one.status in TIMEOUT_STATUSES
        or (one.broke and (one.status is None or (one.succeeded and not one.request.stream)))
    ]
    if lost:
        counted = f"{len(lost)} of {len(sent)} requests"
        return Check(name, Status.FAULT, f"{counted} were lost: {lost[0].mishap}. {_FIND_IT}")
    failed = [
        one
        for one in sent
        if one.status not in (400, 422) and (one.reader.problem or not one.succeeded)
    ]
    if failed:
        counted = f"{len(failed)} of {len(sent)} requests"
        # A busy provider fails now and then.
        status = Status.NOTE if 2 * len(failed) < len(sent) else Status.FAULT
        return Check(name, status, f"{counted} failed: {failed[0].mishap}")
    # Under a small cap, reasoning that is neither shown nor counted can leave no text.
    ended = [one for one in sent if one.finished and one.ending.finish is not Finish.LENGTH]
    if ended and not any(one.ending.text.strip() or one.only_reasoned for one in sent):
        message = f"no answer has any text, and one ended as {ended[0].ending.summary}"
        return Check(name, Status.FAULT, message)
    return Check(name, Status.OK, "every request got an answer")


def usage(asker: Asker, exchanges: list[Exchange]) -> Check:
    name = "usage"
    # A stream that lost its end has lost its usage with it, which is no second fault.
    finished = [one for one in exchanges if one.finished and not (one.left or one.failure)]
    with_output = [one for one in finished if one.ending.text or one.ending.tool_calls]
    lacking = {one.request.stream for one in with_output if not one.ending.usage.output_tokens}
    if not with_output:
        return Check(name, Status.UNDECIDED, "no answer with any output came to its end")
    if not lacking:
        return Check(name, Status.OK, "every finished answer counts its tokens")
    harm = "so a cut under a wrong label can go unseen"
    if lacking == {True} and (USAGE_OPTION,) in asker.dropped:
        return Check(
            name, Status.NOTE, f"{USAGE_OPTION} is rejected and streams lack usage, {harm}"
        )
    kinds = " and ".join("streamed" if stream else "buffered" for stream in sorted(lacking))
    return Check(name, Status.FAULT, f"{kinds} answers come without usage, {harm}")


def cap(asker: Asker, exchanges: list[Exchange]) -> Check:
    name, over = "cap", asker.overrun
    if over:
        size = "was left, far past it" if over.left else f"had {over.tokens} tokens"
        field = over.request.cap_name
        return Check(name, Status.FAULT, f"{field} is ignored: at {over.cap}, an answer {size}")
    if any((one.ending.usage.output_tokens or 0) >= one.cap for one in exchanges):
        return Check(name, Status.OK, "answers stop at the cap")
    return Check(name, Status.UNDECIDED, "no answer was counted as reaching the cap")


def cache(exchanges: list[Exchange]) -> Check:
    name = "cache"
    answers = [one for one in exchanges if one.finished and one.ending.text.strip()]
    pairs = [(a, b) for a, b in combinations(answers, 2) if a.prompt != b.prompt]
    if not pairs:
        return Check(name, Status.UNDECIDED, "there were no answers to two different prompts")
    if any(_is_repeat(*pair) for pair in pairs):
        message = (
            "different prompts got the very same answer, as from a cache that ignores the "
            "request's body. The other checks may have seen only that answer"
        )
        return Check(name, Status.FAULT, message)
    return Check(name, Status.OK, "different prompts get answers of their own")


def _is_repeat(first: Exchange, second: Exchange) -> bool:
    # The fake provider says the same to every prompt, but under a new id or up to a new cap.
    cut_alike = first.tokens == first.cap < second.cap and second.label is Finish.LENGTH
    same_id = first.reader.id is not None and first.reader.id == second.reader.id
    is_telling = same_id or cut_alike or not rehearsal.comes_from_mock(first)
    return is_telling and first.ending.text == second.ending.text
