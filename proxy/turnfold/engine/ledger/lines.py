"""Splits a text into the lines that a ledger may quote, and finds the names in each."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from msgspec import Struct

from turnfold.engine import output
from turnfold.engine.ledger.markup import GAP
from turnfold.engine.tools import COSMETIC_KEYS, Use
from turnfold.transcript import Part, remembered

MOST_CHARS, MOST_LINES = 400_000, 5000
"""Of one text. Beyond that, its start and its end stand for it."""
LONGEST_LINE = 800
SHORTEST_NAME, LONGEST_NAME = 6, 100

_NUMBERED = re.compile(r"^ {0,8}\d{1,7}(?:[\t→|]|: ?| (?= {4}))", re.MULTILINE)
_HIT = re.compile(r"^[ \t]*+(?:(?:[^\s:]{1,300}[:-])?\d{1,7}[:-]|Line \d{1,7}:|[+-])", re.MULTILINE)
_DIFF = re.compile(r"^diff --git a/(\S++) .*\n", re.MULTILINE)
_PIECE = re.compile(r".{1,400}(?:(?<=[ ,;])|$)|.{400}")
# Blanks out all that cannot be part of a name, several times as fast as a pattern finds the rest.
_WORDS_ONLY = bytes(byte if re.match(rb"[\w.\n-]", bytes([byte])) else ord(" ") for byte in range(256))


class Lines(Struct, frozen=True):
    texts: tuple[str, ...]
    keys: tuple[str, ...]
    """Without indentation, which differs between a read, a search hit and a patch."""
    claims: tuple[str, ...]
    """The keys, but with the sign of a change: that a line was added says more than that it is there."""
    names: tuple[tuple[str, ...], ...]
    all_names: tuple[str, ...]


def split(text: str, *, prefixed: bool = False) -> Lines:
    """If the lines are `prefixed`, as a search's or a diff's are, their keys leave that out."""
    if len(text) > MOST_CHARS:
        text = f"{text[: MOST_CHARS // 2]}\n{GAP}\n{text[-MOST_CHARS // 2 :]}"
    rows = text.split("\n")
    if max(map(len, rows)) > LONGEST_LINE:
        rows = [piece for row in rows for piece in (_PIECE.findall(row) if len(row) > LONGEST_LINE else [row])]
    if len(rows) > MOST_LINES:
        rows = [*rows[: MOST_LINES // 2], GAP, *rows[-MOST_LINES // 2 :]]
    text = "\n".join(rows)
    keys = tuple(map(str.strip, _HIT.sub("", text).split("\n") if prefixed else rows))
    names = tuple([_names(row.split()) for row in _words_only(text).split(b"\n")])
    texts = tuple(map(str.rstrip, rows))
    signed = (text if text.startswith(("+", "-")) else key for text, key in zip(texts, keys, strict=True))
    return Lines(
        texts, keys, tuple(signed) if prefixed else keys, names, tuple(dict.fromkeys(chain.from_iterable(names)))
    )


def names_in(text: str) -> tuple[str, ...]:
    """Identifiers, file names and ids: the words that a model cannot guess, and has to spell exactly."""
    return _names(_words_only(text).split())


def _words_only(text: str) -> bytes:
    return text.encode("ascii", "replace").translate(_WORDS_ONLY)


def _names(words: list[bytes]) -> tuple[str, ...]:
    found = [name for word in words if SHORTEST_NAME <= len(word) <= LONGEST_NAME for name in _names_of(word)]
    return tuple(dict.fromkeys(found) if len(found) > 1 else found)


@lru_cache(maxsize=30_000)
def _names_of(word: bytes) -> tuple[str, ...]:
    whole = word.decode().strip(".-")
    return tuple(name for name in dict.fromkeys([whole, *whole.split(".")]) if _is_name(name))


def _is_name(word: str) -> bool:
    return len(word) >= SHORTEST_NAME and not (word.isalpha() and (word[1:].islower() or word.isupper()))


@remembered
def file_lines(result: Part) -> Lines:
    text = output.plain(result)
    bare, numbered = _NUMBERED.subn("", text)
    return split(bare if 2 * numbered > text.count("\n") else text)


@remembered
def output_lines(result: Part) -> Lines:
    return split(output.plain(result), prefixed=True)


@remembered
def diff_lines(result: Part) -> list[tuple[str, Lines]]:
    """For each file of a diff that a command printed, its path and its lines."""
    text = output.plain(result)
    _, *pieces = _DIFF.split(text[:MOST_CHARS]) if "diff --git a/" in text else [""]
    return [(path, split(body, prefixed=True)) for path, body in zip(pieces[::2], pieces[1::2], strict=True)]


@remembered
def call_lines(use: Use) -> Lines:
    # Where commands were taken out of a script, the script around them says nothing more.
    skipped = COSMETIC_KEYS | ({"code"} if use.arguments.get("cmd") else set())
    meant = [value for key, value in use.arguments.items() if key not in skipped]
    return split("\n".join(strings_in(meant)), prefixed=use.kind == "edit")


def strings_in(arguments: Any) -> Iterator[str]:
    pending = [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
