"""The neutral view of a conversation, and the edits that can be made to it.

A dialect reads its wire format into a `Transcript`. The engine looks at nothing else, and answers
with `Edits`, which the dialect applies to the client's own JSON.

The *head* is everything before the model first spoke. A *round* is an assistant turn, all its
results, and the user input up to the next one. The *offer* is the `tools` array.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from itertools import accumulate, pairwise
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]
Kind = Literal["text", "call", "result", "reasoning", "media", "offer", "opaque"]
JsonPath = tuple[str | int, ...]
Place = tuple[int, int]
"""The index of a message, and of a part within it."""


class Part(Struct, frozen=True, eq=False):
    """One piece of a message. A call's `text` is its arguments. `name` is a tool, a type of media or a person."""

    kind: Kind
    text: str = ""
    name: str = ""
    call_id: str = ""
    failed: bool = False
    tokens: int = 0
    paths: tuple[JsonPath, ...] = ()
    """Where the part lies in the message's JSON. A part without a path cannot be edited."""
    memo: dict[Hashable, Any] = {}
    optional_id: str = ""
    """Where ids are optional, `call_id` is the tool's name or empty, and this tells the calls that share it apart."""
    pixels: int = 0
    """Of an image, where they are known."""


class Citation(Struct, frozen=True):
    """A reference to one of the history's `sources`, by its name and, where those are numbered, its number."""

    path: JsonPath
    """What has to be deleted from the message's JSON if the source is gone."""
    source: str
    number: int | None = None


class Message(Struct, frozen=True, eq=False):
    """One entry of the history."""

    role: Role
    parts: Sequence[Part]
    pin: Literal["message", "round"] | None = None
    """What a fold has to keep so that this message still has its effect."""
    waits: bool = False
    """Its calls may be answered after further assistant turns."""
    outlasts_user: bool = False
    """They may be answered even after the person has spoken again."""
    restarts: bool = False
    """It is the provider's own compaction, and stands in for the rounds before it."""
    loads: tuple[str, ...] = ()
    """The deferred tools that it brings into the prompt."""
    sources: tuple[str, ...] = ()
    """The names of what later messages can cite in it."""
    citations: tuple[Citation, ...] = ()
    ciphertext: int = 0
    """The length of what the provider decrypts into the prompt, which is mostly reasoning."""
    tokens: int = 0
    reasoning: int = 0
    media: int = 0
    non_latin: int = 0
    """The parts of `tokens` that are reasoning, media, and text in other scripts."""
    may_be_marked: bool = False
    """False if it certainly holds no mark for the provider's cache."""
    may_hold_note: bool = True
    may_hold_text: bool = True
    """False if it certainly holds no note that points at an earlier result, or no text. That spares reading `parts`."""
    digest: bytes = b""
    """Equal for messages that differ only in ways without meaning, such as cache marks."""
    text_digest: bytes = b""
    """The same, but blind to what its media show."""
    id_digest: bytes = b""
    """The same, but blind to the text of its results. Empty unless each has an `optional_id` that no other run has."""
    ending: int = 0
    """A hash of its last part, unless that is reasoning. It stays the same when a client drops older reasoning."""
    raw: bytes = b""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.kind == "text")


class Transcript:
    """A request's history, with the size of what comes before it. Read-only."""

    def __init__(
        self, messages: Sequence[Message], offer: int = 0, preamble: int = 0, longer: "Transcript | None" = None
    ) -> None:
        """`longer` has these messages, and may go on with a new round. It spares the pass over them."""
        self.messages = messages
        self.offer = offer
        self.preamble = preamble
        self.memo: dict[Hashable, Any] = {}
        if longer is None:
            self._sums: list[int] = [0, *accumulate([message.tokens for message in messages])]
            self.starts: list[int] = _round_starts(messages)
        else:
            self._sums = longer._sums[: len(messages) + 1]
            self.starts = longer.starts[: bisect_left(longer.starts, len(messages))]
        self.head_end = self.starts[0] if self.starts else len(messages)
        self.fixed = offer + preamble + self._sums[self.head_end]
        """The tokens that no fold can free: the head and the offer."""
        self.tokens = offer + preamble + self._sums[-1]

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, place: Place) -> Part:
        return self.messages[place[0]].parts[place[1]]

    def size(self, start: int, end: int) -> int:
        """The tokens of `messages[start:end]`."""
        return self._sums[end] - self._sums[start]

    @property
    def request_ends(self) -> list[int]:
        """The lengths at which the agent sent this history, from its second request to this one."""
        return [*self.starts[1:], len(self)] if self.starts else []

    @property
    def task(self) -> int | None:
        """The index of the head's last user turn, unless a compaction or another agent's message follows that."""
        for index in reversed(range(self.head_end)):
            message = self.messages[index]
            if message.role == "user":
                return index
            if message.role == "tool" or message.restarts:
                break
        return None

    @cached_property
    def cuts(self) -> list[int]:
        """The round starts at which no call awaits its result: the only places where rounds may part."""
        cuts: list[int] = []
        waiting: dict[str, bool] = {}
        for start, end in pairwise([*self.starts, len(self)]):
            if not waiting:
                cuts.append(start)
            for message in self.messages[start:end]:
                for part in message.parts:
                    if part.kind == "call" and message.waits:
                        waiting[part.call_id] = message.outlasts_user
                    elif part.kind == "result":
                        waiting.pop(part.call_id, None)
                    elif waiting and part.kind == "text" and message.role == "user":
                        waiting = {call_id: True for call_id, outlasts in waiting.items() if outlasts}
        return cuts

    @cached_property
    def rounds(self) -> list[range]:
        """The message indices of each round, oldest first. Each can be removed on its own."""
        return [range(start, end) for start, end in pairwise([*self.cuts, len(self)])]

    def turn_at(self, index: int) -> int:
        """Return the number of the assistant turn that a message belongs to or answers, from 1."""
        return bisect_right(self.starts, index)

    def rounds_before(self, end: int) -> int:
        return bisect_left(self.cuts, end)

    def newest_round(self, end: int) -> int:
        """Where the last round of `messages[:end]` starts."""
        return self.cuts[self.rounds_before(end) - 1]

    def parts(self, indices: range | Sequence[int]) -> Iterator[tuple[Place, Part]]:
        for index in indices:
            for position, part in enumerate(self.messages[index].parts):
                yield (index, position), part

    def prefix(self, end: int) -> "Transcript":
        if end == len(self):
            return self
        return Transcript(self.messages[:end], self.offer, self.preamble, self if end in self.starts else None)

    def with_offer(self, offer: int) -> "Transcript":
        return Transcript(self.messages, offer, self.preamble, self)

    def with_messages(self, messages: Sequence[Message]) -> "Transcript":
        return Transcript(messages, self.offer, self.preamble)


def _round_starts(messages: Sequence[Message]) -> list[int]:
    starts: list[int] = []
    speaking = False
    for index, message in enumerate(messages):
        if message.restarts:
            # A ledger before this message would be ignored, so the head reaches past it.
            starts.clear()
            speaking = message.role == "assistant"
        elif message.role == "assistant":
            if not speaking:
                starts.append(index)
            speaking = True
        elif message.role != "system":
            speaking = False
    # A closing assistant message is a prefill, and belongs to the turn that it answers.
    return starts[:-1] if speaking else starts


class Edits(Struct, frozen=True):
    """What to change in a history."""

    removed: frozenset[int] = frozenset()
    texts: Mapping[Place, str] = {}
    """New text for results and user text, or the words that stand in for media."""
    ledger: str = ""
    """Appended to the task."""
    prefixes: Mapping[int, str] = {}
    """Text to put before the content of the user turn at each index, but after the results that lead it."""

    attachments: Sequence[Place] = ()
    """Media of removed user turns, to repeat after the ledger."""
    stats: Mapping[str, Mapping[str, Any]] = {}
    """What request steps add to the report, each under its name. It holds no message text."""

    def __bool__(self) -> bool:
        return bool(self.removed or self.texts or self.ledger or self.prefixes)


class Action(Struct, frozen=True, rename={"pass_name": "pass"}):
    """One rewritten result, as the report shows it. It holds no message text."""

    index: int
    pass_name: str
    tool: str
    subject: str
    before_chars: int
    after_chars: int


class _Derives(Protocol):
    @property
    def memo(self) -> dict[Hashable, Any]: ...


Owner = TypeVar("Owner", bound=_Derives)
Rest = TypeVarTuple("Rest")
Value = TypeVar("Value")
_UNKNOWN: Any = object()


def memoized(derive: Callable[[Owner, *Rest], Value]) -> Callable[[Owner, *Rest], Value]:
    """Keep a pure function's result on the part or transcript that it describes, for as long as that lives."""

    @wraps(derive)
    def recall(owner: Owner, /, *args: *Rest) -> Value:
        key = (derive, *args) if args else derive
        value: Value = owner.memo.get(key, _UNKNOWN)
        if value is _UNKNOWN:
            value = owner.memo[key] = derive(owner, *args)
        return value

    return recall
