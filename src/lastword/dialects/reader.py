"""The base of every dialect's reader: events or a body in, one answer out."""

import re
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, Final

from msgspec import Raw, Struct, field

from lastword.dialects.problems import Problem, own_problem, problem_in, reports_error
from lastword.ending import Usage
from lastword.errors import LimitExceeded
from lastword.framing import DONE
from lastword.jsontext import Json, dumps, loads
from lastword.limits import MAX_CHOICES, MAX_REASON_LENGTH

if TYPE_CHECKING:
    from lastword.dialects.request import Request

# What an event is to a guard, which decides when the caller gets it. Plain numbers, in order of
# precedence: an enum lookup would be a twentieth of the cost of a chunk.
FLOW: Final = 0  # Text or reasoning. It goes at once, with whatever was waiting before it.
IDLE: Final = 1  # A keep-alive.
WAIT: Final = 2  # Structure, a reason or usage. It waits for more content, or for the verdict.
CALL: Final = 3  # Part of a tool call. It and all that follows wait for the verdict.
LAST: Final = 4  # An error or the sentinel. Clients read no further.

# A hosted tool has effects unless its name shows that it only looks something up.
_ONLY_READS = re.compile(
    r"search|fetch|visit|grounding|retriev|url_context|maps|image_generation|advisor|compaction",
    re.IGNORECASE,
)


LOST_TEXT = "The stream's deltas do not add up to the text of its final copy."
IGNORED = Raw()


class Plain(Struct, gc=False, forbid_unknown_fields=True):
    """The base of the types that `read_delta` decodes. Fields that nothing reads are IGNORED."""


def as_object(value: Any) -> Json:
    """What should be an object. A reader takes anything else for an empty one."""
    return value if isinstance(value, dict) else {}


def as_key(value: Any) -> Any:
    """What should be an index or an id, in a form that can be looked up."""
    return None if isinstance(value, list | dict) else value


class Call(Struct):
    """One tool call, as far as it has been read."""

    id: Any = None
    name: Any = None
    pieces: list[str] = []
    """The arguments as text."""
    parsed: Any = None
    """The arguments, where the provider sends them as a value."""
    free_text: bool = False
    unfinished: bool = False

    def add(self, arguments: Any) -> None:
        if isinstance(arguments, str):
            self.pieces.append(arguments)
        elif arguments is not None:
            self.parsed = arguments


class Choice(Struct):
    """One of a response's alternative answers, as far as it has been read. Most have only one."""

    text: list[str] = []
    reasoning: list[str] = []
    refusal: list[str] = []
    calls: dict[Any, Call] = {}
    reason: str | int | None = None
    other_reasons: tuple[str | int, ...] = ()
    """Native reasons, and those that a later one replaced."""
    implied_reason: str | None = None
    """Stands for an ending that the API documents and gives no reason to."""
    content_at_reason: int = 0
    reopened_at: int = 0
    """How many pieces of text had come when the event that opens an answer came again."""
    stop_sequence: str | None = None
    ended_turn: bool = False
    """The server says that no stop string fired."""
    categories: tuple[str, ...] = ()
    has_reasoning: bool = False
    """Also true of reasoning whose text is hidden."""
    has_media: bool = False
    has_server_tools: bool = False
    ran_effects: bool = False
    has_builtin_call: bool = False
    """The caller has something to run or approve that is no function call."""
    has_final_answer: bool = False
    """The server marks the last of the output as a complete final answer, and names no cut."""

    def say(self, text: Any) -> bool:
        return _append(self.text, text)

    def think(self, text: Any) -> bool:
        return _append(self.reasoning, text)

    def refuse(self, text: Any) -> bool:
        return _append(self.refusal, text)

    def use_hosted_tool(self, name: Any) -> None:
        """Notes a tool that the server runs, by the provider's name for its kind."""
        self.has_server_tools = True
        self.ran_effects |= not _ONLY_READS.search(str(name))

    def end(self, reason: Any) -> bool:
        """Notes a reason, if this is one."""
        if reason is None or (reason := _as_reason(reason)) is None:
            return False
        if self.reason is not None and self.reason != reason:
            self.hint(self.reason)
        self.reason = reason
        self.content_at_reason = self.content
        return True

    def hint(self, reason: Any) -> None:
        if (reason := _as_reason(reason)) is not None and reason not in self.other_reasons:
            self.other_reasons = (*self.other_reasons[:7], reason)

    def categorize(self, *categories: Any) -> None:
        names = (name[:MAX_REASON_LENGTH] for name in categories if isinstance(name, str))
        self.categories = tuple(dict.fromkeys((*self.categories, *names)))[:32]

    def absorb(self, later: "Choice") -> None:
        """Takes in more of the same answer, which came under another index."""
        self.text += later.text
        self.reasoning += later.reasoning
        self.refusal += later.refusal
        for key, call in later.calls.items():
            if key in self.calls and not call.name:
                self.calls[key].pieces += call.pieces
            else:
                self.calls[("later", len(self.calls)) if key in self.calls else key] = call
        self.end(later.reason)

    @property
    def content(self) -> int:
        """A count that grows with every piece of text and every call."""
        return len(self.text) + len(self.calls)


def _append(pieces: list[str], text: Any) -> bool:
    if text and isinstance(text, str):
        pieces.append(text)
        return True
    return False


def _as_reason(value: Any) -> str | int | None:
    if isinstance(value, str) and value.isascii():
        return None if value in ("", "null") else value[:MAX_REASON_LENGTH]
    if value is None or (type(value) is int and abs(value) < 10**9):
        return value
    text = value if isinstance(value, str) else dumps(value).decode()
    return text[:MAX_REASON_LENGTH].encode(errors="replace").decode()


def _count_at(value: Any, path: tuple[str, ...]) -> int | None:
    for key in path:
        if not isinstance(value, dict) or (value := value.get(key)) is None:
            return None
    if type(value) is int:
        return value if 0 <= value < 10**15 else None
    if type(value) is str and value.isdecimal() and len(value) < 16:
        return int(value)  # As in logs that were exported through protobuf.
    is_count = type(value) is float and value.is_integer() and 0 <= value < 10**15
    return int(value) if is_count else None


class Reader(Struct, eq=False):
    """Owns what has been read of one response.

    Subclasses define `recognizes` and `_take`. These take JSON of any shape without raising, so an
    exception in a reader is lastword's own bug. For speed they also define `read_delta`, whose
    types forbid unknown fields, so that it never skips what `_take` would have noticed.
    """

    dialect: ClassVar[str]
    INPUT_TOKENS: ClassVar[tuple[str, ...]]
    OUTPUT_TOKENS: ClassVar[tuple[str, ...]]
    REASONING_TOKENS: ClassVar[tuple[str, ...]] = ()
    CACHED_TOKENS: ClassVar[tuple[str, ...]] = ()
    CACHE_WRITE_TOKENS: ClassVar[tuple[str, ...]] = ()
    cache_is_extra: ClassVar[bool] = False
    """The input count leaves out the tokens that were read from a cache or written to one."""
    reasoning_is_extra: ClassVar[bool] = False
    """The output count leaves reasoning out, although both spend the budget."""
    default_cap: ClassVar[int | None] = None
    """What the API's makers apply to a request without a cap."""

    may_be_empty: bool = False
    """No output at all is a proper answer on this route."""
    labels_cuts: bool = True
    """False if the server leaves out the field in which it would report a cut."""
    drops_input: bool = False
    """The server is one that shortens a prompt to fit its window, and does not say so."""
    counts_steps: bool = False
    """The usage adds up several calls to a model, each of which had the cap to itself."""
    mends: bool = False
    """The events go on to a client through a guard, which can put others in their place."""
    mended: list[Json] | None = None
    """The events to deliver in place of the one just read. Whoever delivers them clears this."""
    deltas_fell_short: bool = False
    """A client that joins the deltas has other than the text that was read."""
    id: Any = None
    model: Any = None
    echoed_cap: Any = None
    """The request's cap, where the response repeats it."""
    body: Json | None = None
    """A buffered body that is standard JSON, decoded. Reading it changes nothing in it."""
    usage: Json | None = None
    problem: Problem | None = None
    recognized: bool = False
    needs_proof: bool = False
    """This may be no model's reply, so nothing in it counts before it is recognized."""
    closed: bool = False
    """The body is complete, or the stream's last event has come."""
    has_final_usage: bool = False
    """An event with nothing but the usage has followed the content."""
    prompt_blocked: bool = False
    only_masked: bool = False
    """A guardrail changed some words and blocked nothing."""
    resume_token: Any = None
    cursor: int | str | None = None
    """The latest event's number or id, after which the provider could stream the rest again."""
    first: Choice = field(default_factory=Choice)
    choices: dict[int, Choice] = {}
    text: list[str] = []
    """The first choice's."""

    def __post_init__(self) -> None:
        self.choices[0], self.text = self.first, self.first.text

    @staticmethod
    def recognizes(event: Json) -> bool:
        """Whether this body or event can only be of this dialect."""
        raise NotImplementedError

    @staticmethod
    def is_from_model(event: Json) -> bool:
        """Whether it has more of the dialect's shape than an application's own reply might."""
        return True

    def _take(self, event: Json) -> int:
        raise NotImplementedError

    def expect(self, request: "Request") -> None:
        """Prepares to read the reply to this request on its way to a client."""
        self.mends, self.needs_proof = True, request.by_body_only
        self.note_request(request)

    def note_request(self, request: "Request") -> None:
        """Takes in what the request says about how to read its reply, before or after reading."""

    def read_delta(self, payload: bytes) -> int | None:
        """Reads an event that only adds a piece to the first choice; None for any other."""
        return None

    def read(self, payload: bytes) -> int:
        """Reads a frame's payload, and says what kind of event it is."""
        if self.recognized and (kind := self.read_delta(payload)) is not None:
            return kind
        if payload[:1] != b"{":
            if not payload.startswith(DONE):
                return IDLE
            self.closed = True
            return LAST
        try:
            event = loads(payload)
        except ValueError:
            return self.fail(own_problem("An event is not valid JSON.", transient=True))
        return self.take(event)

    def has_read(self, event: Json) -> bool:
        """Whether this is an event from up to the cursor, which the server has sent again."""
        return False

    def read_last(self, payload: bytes) -> int | None:
        """Reads the payload that the body ended in; None if it is torn."""
        if payload[:1] == b"{":
            try:
                loads(payload)
            except ValueError:
                return None
        return self.read(payload) if payload[:1] == b"{" or payload == DONE else None

    def take(self, event: Json) -> int:
        """Reads a decoded event or body."""
        if not self.recognized:
            is_shaped = self.recognizes(event)
            if self.needs_proof and not (is_shaped and self.is_from_model(event)):
                return IDLE
            self.recognized = is_shaped
        kind = self._take(event)
        return self.fail(problem_in(event)) if reports_error(event) else kind

    @property
    def is_answer(self) -> bool:
        """Whether anything read so far was of this dialect."""
        return self.recognized or bool(self.text or self.first.reasoning)

    @property
    def ran_effects(self) -> bool:
        """Whether a hosted tool has begun that could do something twice if it ran again."""
        return any(choice.ran_effects for choice in self.choices.values())

    def compare_with_copy(self, copy: str) -> None:
        """Takes the text from a stream's final copy, if deltas were lost or came twice."""
        streamed, size = "".join(self.text).strip(), len(copy.strip())
        if size == len(streamed):
            return
        if size > len(streamed):
            rest = iter(copy)
            is_damaged = all(character in rest for character in streamed)
        else:
            is_damaged = copy == "".join(piece for piece, _ in groupby(self.text))
        if is_damaged:
            self.text[:] = [copy]
            self.deltas_fell_short = True
            if self.mends:
                self.fail(own_problem(LOST_TEXT, transient=False))

    def fail(self, problem: Problem) -> int:
        self.problem = problem if problem.verdict else self.problem or problem
        return LAST

    def choice(self, index: Any) -> Choice:
        if index is None:
            return self.first
        digits = str(index) if isinstance(index, int | str) else ""
        index = int(digits) if digits.isdecimal() and len(digits) < 16 else 0
        choice = self.choices.get(index)
        if choice is None:
            if len(self.choices) >= MAX_CHOICES:
                raise LimitExceeded(f"The response has more than {MAX_CHOICES:,} choices.")
            choice = self.choices[index] = Choice()
        return choice

    def note_usage(self, usage: Any) -> bool:
        if usage and isinstance(usage, dict):
            self.usage = usage
            return True
        return False

    def count(self, *path: str) -> int | None:
        return _count_at(self.usage, path)

    def tokens(self) -> Usage:
        if (usage := self.usage) is None:
            return Usage()
        output = _count_at(usage, self.OUTPUT_TOKENS)
        reasoning = _count_at(usage, self.REASONING_TOKENS)
        if reasoning and self.reasoning_is_extra:
            output = (output or 0) + reasoning
        prompt = _count_at(usage, self.INPUT_TOKENS)
        cached = _count_at(usage, self.CACHED_TOKENS) or 0
        written = _count_at(usage, self.CACHE_WRITE_TOKENS) or 0
        # Some hosts leave them out on an API that counts them, which a smaller count shows.
        extra = self.cache_is_extra or (prompt is not None and cached + written > prompt)
        return Usage(prompt, output, reasoning, cached, written, (cached + written) * extra)

    def prompt_tokens(self) -> int | None:
        """The size of the prompt as the server read it, cached tokens included."""
        return self.tokens().prompt_tokens

    def capped_tokens(self, usage: Usage) -> int | None:
        """The output tokens that the request's cap applies to."""
        return usage.output_tokens

    def visible_tokens(self, usage: Usage) -> int | None:
        output, reasoning = usage.output_tokens, usage.reasoning_tokens or 0
        return output if output is None or reasoning > output else output - reasoning
