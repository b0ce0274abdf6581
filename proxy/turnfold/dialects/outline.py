"""Keeps what is known of messages in a tenth of the memory, for when their bytes come again."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from turnfold.transcript import Message, Part

MESSAGE_BYTES = 420
"""The memory that one message takes in an outline."""

Read = Callable[[Sequence[bytes]], list[Message]]


class Outline(Struct, frozen=True):
    """Messages without their bytes and parts: the roles, sizes and digests, which are all that a reused fold needs."""

    messages: Sequence[Message] = ()
    lengths: Sequence[int] = ()

    @property
    def footprint(self) -> int:
        return MESSAGE_BYTES * len(self.messages)

    def extended(self, messages: Sequence[Message]) -> "Outline":
        return Outline(
            [*self.messages, *[replace(message, raw=b"", parts=()) for message in messages]],
            [*self.lengths, *[len(message.raw) for message in messages]],
        )

    def filled(self, text: bytes, start: int, gap: int, read: Read) -> list[Message]:
        """Return the whole messages. Their bytes stand in `text` from `start` on, `gap` bytes apart."""
        messages = []
        for message, length in zip(self.messages, self.lengths, strict=True):
            raw = text[start : start + length]
            messages.append(replace(message, raw=raw, parts=_UnreadParts(raw, read)))
            start += length + gap
        return messages


class _UnreadParts(Sequence[Part]):
    """The parts of a message, which are read again if anything asks for them."""

    __slots__ = ("_parts", "_raw", "_read")

    def __init__(self, raw: bytes, read: Read) -> None:
        self._raw = raw
        self._read = read
        self._parts: Sequence[Part] | None = None

    def __getitem__(self, index: Any) -> Any:
        return self._known()[index]

    def __iter__(self) -> Iterator[Part]:
        return iter(self._known())

    def __len__(self) -> int:
        return len(self._known())

    def _known(self) -> Sequence[Part]:
        if self._parts is None:
            self._parts = self._read([self._raw])[0].parts
        return self._parts
