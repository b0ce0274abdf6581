"""Collects blocks and names until the room is used, and writes them out under their sources."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from turnfold.engine.ledger import markup, shorten
from turnfold.engine.ledger.entries import estimate
from turnfold.engine.ledger.excerpts.blocks import Block, is_repetitive
from turnfold.engine.ledger.excerpts.names import names_in
from turnfold.engine.ledger.excerpts.sources import Source
from turnfold.engine.ledger.later_changes import LaterChanges
from turnfold.tokens import TokenCounter

NAMES_HEADING = "further names, by where they were seen"
MIN_NEW_SHARE = 0.3
"""A block is quoted only if this much of it is not visible already."""
MIN_BLOCK_TOKENS = 10
MAX_MISFITS = 20
"""After this many blocks that are too large, the room counts as used."""


class _Choice(Struct, frozen=True):
    source: Source
    tokens: int
    lines: Sequence[int] = ()
    name: str = ""


class Quotes:
    """The blocks and names that are chosen so far. What is outdated or visible elsewhere is never among them."""

    def __init__(self, changes: LaterChanges, visible: str, kept: Iterable[Source], count: TokenCounter) -> None:
        self._changes = changes
        self._count = count
        self._visible = visible
        self._seen_lines = {line.strip().removeprefix("+").strip() for line in visible.splitlines()}
        self._seen_lines.update(*(source.text.bare for source in kept))
        self.seen_names = set(names_in(visible))
        self._unquotable: dict[Source, set[str]] = {}
        self._outdated_names: dict[Source, set[str]] = {}
        self._headings: set[str] = set()
        self._choices: list[_Choice] = []
        self._tokens = 0

    def add_blocks(self, blocks: Iterable[tuple[Source, Block]], room: int) -> None:
        """Take blocks in their order, until all choices together have `room` tokens."""
        misfits = 0
        for source, block in blocks:
            if room - self._tokens < MIN_BLOCK_TOKENS or misfits == MAX_MISFITS:
                return
            if not (numbers := self._worth_quoting(source, block.lines)):
                continue
            quote = "\n".join([source.text.lines[number] for number in numbers])
            if self._take(_Choice(source, self._count(quote) + 2, lines=numbers), source.heading, room):
                self._seen_lines.update([source.text.bare[number] for number in numbers])
                self.seen_names.update(block.names if len(numbers) == len(block.lines) else names_in(quote))
            else:
                misfits += 1

    def add_names(self, names: Iterable[tuple[Source, str]], room: int) -> None:
        """Take names in their order, until all choices together have `room` tokens."""
        for source, name in names:
            if name in self.seen_names or name in self._names_gone_from(source):
                continue
            if not self._take(_Choice(source, self._count(f" {name}"), name=name), source.short_name, room):
                return
            self.seen_names.update((name, *name.split(".")))

    def drop(self, tokens: int) -> None:
        """Take back the last choices, until they have freed this many tokens."""
        while tokens > 0 and self._choices:
            tokens -= self._choices.pop().tokens

    def text(self) -> str:
        return "\n".join([*self._block_sections(), *self._name_section()])

    def _take(self, choice: _Choice, heading: str, room: int) -> bool:
        is_new_heading = heading not in self._headings
        tokens = choice.tokens + (estimate(heading) + 3 if is_new_heading else 0)
        if self._tokens + tokens > room:
            return False
        self._tokens += tokens
        if is_new_heading:
            self._headings.add(heading)
            self.seen_names.update(names_in(heading))
        self._choices.append(choice)
        return True

    def _worth_quoting(self, source: Source, block: range) -> list[int]:
        """Return the numbers of a block's current lines, or none if too little of it is new to the model."""
        bare, unquotable = source.text.bare, self._lines_gone_from(source)
        numbers = [number for number in block if bare[number] not in unquotable]
        lines = [bare[number] for number in numbers]
        unseen = [line for line in lines if line not in self._seen_lines]
        if source.kind == "script":
            unseen = [line for line in unseen if line not in self._visible]  # the trail shows a command within a line
        new = sum(map(len, unseen))
        is_new = new and new >= MIN_NEW_SHARE * sum(map(len, lines))
        return numbers if is_new and not is_repetitive(lines) else []

    def _lines_gone_from(self, source: Source) -> set[str]:
        """Return the lines that are outdated, or that would pass for a heading."""
        if source not in self._unquotable:
            text, place = source.text, source.step.place
            gone = set() if source.kind == "attempt" else self._changes.gone(text.bare, source.paths, place)
            self._unquotable[source] = gone.union(text.false_headings)
        return self._unquotable[source]

    def _names_gone_from(self, source: Source) -> set[str]:
        if source not in self._outdated_names:
            self._outdated_names[source] = set(names_in(" ".join(self._lines_gone_from(source))))
        return self._outdated_names[source]

    def _block_sections(self) -> Iterator[str]:
        """Yield all blocks under one heading together, the oldest first."""
        numbers: dict[Source, set[int]] = defaultdict(set)
        for choice in self._choices:
            if choice.lines:
                numbers[choice.source].update(choice.lines, [0] if choice.source.text.has_header else [])
        sections: dict[str, list[str]] = defaultdict(list)
        for source in sorted(numbers, key=lambda source: source.step.place):
            sections[source.heading].append(shorten.with_gaps(source.text.lines, numbers[source]).strip("\n"))
        for heading, texts in sections.items():
            yield shorten.joined([f"{markup.SOURCE} {heading}", f"\n{markup.GAP}\n".join(texts)])

    def _name_section(self) -> Iterator[str]:
        names: dict[str, list[str]] = defaultdict(list)
        for choice in self._choices:
            if choice.name:
                names[choice.source.short_name].append(choice.name)
        if names:
            yield f"{markup.SOURCE} {NAMES_HEADING}"
            yield from (f"in {source}: {' '.join(listed)}" for source, listed in names.items())
