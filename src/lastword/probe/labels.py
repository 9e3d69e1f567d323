"""Does the route's own reason tell a cut answer from a whole one?"""

from lastword.ending import WHOLE, Finish
from lastword.jsontext import is_unclosed
from lastword.probe import questions, rehearsal
from lastword.probe.apis import Tool
from lastword.probe.asker import Asker
from lastword.probe.exchange import Exchange
from lastword.probe.report import Check, Status
from lastword.repair.seams.landmarks import ends_sentence

_REASONED = "reasoning took the budget; turn it off with --extra"
_CAUGHT = "A guard catches this, but a plain SDK call passes it as whole"


class Labels:
    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._of_cuts: set[str] = set()
        self._of_wholes: set[str] = set()
        self._strange_cuts: set[str] = set()
        self._of_early_ends: set[str] = set()
        """Of answers that broke off below the cap, which no count of tokens would catch."""
        self._counts_tokens = True

    async def text_cut(self, name: str, exchange: Exchange) -> Check:
        # Reasoning that fills the cap under a whole label is evidence enough.
        is_mislabelled = exchange.label in WHOLE and exchange.ending.finish is Finish.LENGTH
        if not is_mislabelled and (undecided := _nothing_to_judge(name, exchange)):
            return undecided
        if exchange.label is not Finish.LENGTH and not await self._was_cut(exchange, None):
            if not _reads_whole(exchange):
                self._of_early_ends.add(_raw(exchange))
            message = f"there was no cut to judge: {_ended_otherwise(exchange)}"
            return Check(name, Status.UNDECIDED, message, ran=False)
        return self._judge_cut(name, exchange, "an answer")

    async def tool_cut(self, name: str, *, stream: bool) -> Check:
        asker, tool = self._asker, questions.TOOL
        request = asker.question(questions.TOOL_USE, questions.TOOL_CAP, stream=stream, tool=tool)
        exchange = await asker.ask(request)
        if exchange.status in (400, 422):
            return Check(name, Status.UNDECIDED, f"the tool was rejected (HTTP {exchange.status})")
        if undecided := _nothing_to_judge(name, exchange, may_be_rejected=True):
            return undecided
        if not exchange.ending.tool_calls:
            return Check(name, Status.UNDECIDED, "the model made no tool call that could be seen")
        if exchange.label is not Finish.LENGTH and not await self._was_cut(exchange, tool):
            return Check(name, Status.UNDECIDED, _ended_otherwise(exchange))
        return self._judge_cut(name, exchange, "a tool call")

    async def whole(self, name: str, cap: int, *, stream: bool) -> Check:
        request = self._asker.question(questions.ONE_WORD, cap, stream=stream)
        exchange = await self._asker.ask(request, headers=rehearsal.paced(0))
        if undecided := _nothing_to_judge(name, exchange):
            return undecided
        is_only_the_word = exchange.ending.text.strip(' \n.!"') == questions.WORD
        has_room = 0 < 2 * (exchange.ending.usage.output_tokens or 0) < cap
        if exchange.label is Finish.LENGTH and is_only_the_word and has_room:
            message = f"a whole answer {self._labelled(exchange)}, far below its cap"
            return Check(name, Status.FAULT, message)
        if exchange.label is Finish.LENGTH or not _is_short_of_cap(exchange):
            return Check(name, Status.UNDECIDED, "the answer did not come to an end of its own")
        if exchange.ending.complete:
            return Check(name, Status.OK, f"a whole answer {self._labelled(exchange)}")
        if exchange.label is not None:
            return Check(name, Status.UNDECIDED, _ended_otherwise(exchange))
        if not _reads_whole(exchange) or _raw(exchange) in self._of_early_ends:
            message = f"an answer that may be cut {self._labelled(exchange)}; a guard refuses it"
            return Check(name, Status.NOTE, message)
        self._of_wholes.add(_raw(exchange))
        message = f"a whole answer {self._labelled(exchange)}, so a guard would refuse it"
        return Check(name, Status.FAULT, message)

    def reasons(self) -> dict[str, str]:
        """`Policy.reasons` for the values seen, where it cannot let a cut pass."""
        # With a count of tokens, a cut is still caught at the cap.
        wholes = self._of_wholes if self._counts_tokens else self._of_wholes - self._of_cuts
        cuts = self._strange_cuts - self._of_wholes
        found = dict.fromkeys(wholes, "stop") | dict.fromkeys(cuts, "length")
        return {raw: found[raw] for raw in sorted(found) if self._asker.target.safe(raw) == raw}

    async def _was_cut(self, exchange: Exchange, tool: Tool | None) -> bool:
        """Evidence of a cut that does not rest on the label."""
        ending = exchange.ending
        if ending.finish is Finish.LENGTH:
            return True
        if exchange.label not in (None, *WHOLE) or (exchange.tokens and not _fills_cap(exchange)):
            return False
        if any(is_unclosed(call.raw_arguments) for call in ending.tool_calls):
            return True
        # It may have ended on the cap by chance. Then it would not go on with a larger one.
        larger = exchange.request.with_cap(exchange.cap + questions.SECOND_LOOK)
        again = await self._asker.ask(larger)
        if not again.finished or bool(again.ending.tool_calls) != bool(tool):
            return False
        if _fills_cap(again):
            return True
        text, longer = ending.text.rstrip(), again.ending.text.rstrip()
        return bool(text) and longer.startswith(text) and longer != text

    def _judge_cut(self, name: str, exchange: Exchange, what: str) -> Check:
        seen = f"{what} cut at {exchange.tokens or exchange.cap} tokens {self._labelled(exchange)}"
        self._of_cuts.add(_raw(exchange))
        if exchange.label is Finish.LENGTH:
            return Check(name, Status.OK, seen)
        self._counts_tokens &= bool(exchange.tokens)
        if exchange.label is None and _raw(exchange):
            self._strange_cuts.add(_raw(exchange))
        if exchange.label not in WHOLE:
            return Check(name, Status.FAULT, seen)
        if not exchange.ending.complete:
            return Check(name, Status.FAULT, f"{seen}. {_CAUGHT}")
        return Check(name, Status.FAULT, f"{seen}. Even a guard can miss this")

    def _labelled(self, exchange: Exchange) -> str:
        if not (raw := _raw(exchange)):
            return "comes with no reason"
        known = "" if exchange.label else ", which lastword does not know"
        return f'is labelled "{self._asker.target.safe(raw)}"{known}'


def _raw(exchange: Exchange) -> str:
    return "" if exchange.ending.raw is None else str(exchange.ending.raw)


def _nothing_to_judge(name: str, exchange: Exchange, may_be_rejected: bool = False) -> Check | None:
    # OpenAI reports that as an HTTP error.
    if not exchange.succeeded and exchange.ending.finish is Finish.LENGTH:
        return Check(name, Status.UNDECIDED, _REASONED)
    if not exchange.finished:
        return exchange.unanswered(name, may_be_rejected=may_be_rejected)
    return Check(name, Status.UNDECIDED, _REASONED) if exchange.only_reasoned else None


def _ended_otherwise(exchange: Exchange) -> str:
    if exchange.ending.complete:
        return "the model ended by itself, or nothing shows that it did not"
    return f"the answer ended as {exchange.ending.summary}"


def _reads_whole(exchange: Exchange) -> bool:
    text = exchange.ending.text
    return ends_sentence(text) or text.rstrip().lower().endswith(questions.WORD.lower())


def _fills_cap(exchange: Exchange) -> bool:
    # A count far above the cap says that the cap is ignored, and a near one that it cut.
    spent = exchange.ending.usage.output_tokens or 0
    return exchange.cap <= spent <= exchange.cap + 2


def _is_short_of_cap(exchange: Exchange) -> bool:
    if exchange.tokens:
        return not _fills_cap(exchange)
    return 0 < len(exchange.ending.text) < exchange.cap  # A token is a character or more.
