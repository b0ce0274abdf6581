"""Splits a text into the lines that a ledger may quote, and finds the names in each."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec import Struct

from turnfold.engine import output
from turnfold.engine.ledger.markup import GAP
from turnfold.engine.tools import Use
from turnfold.tokens import Counter
from turnfold.transcript import Part, remembered

MOST_LINES = 5000
"""Of one text. Beyond that, its start and its end stand for it."""

_NUMBERED = re.compile(r"^ {0,8}\d{1,7}(?:[\t→|]|: ?| (?= {4}))", re.MULTILINE)
_PIECE = re.compile(rf".{{1,{output.LONG_LINE}}}(?:(?<=[ ,;])|$)|.{{{output.LONG_LINE}}}")
_HIT = re.compile(r"^(?:(?:[^\s:]{1,300}[:-])?\d{1,7}[:-]|Line \d+:|[+-])\s*")
_NAME = re.compile(r"\w[\w.-]{3,}\w", re.ASCII)


class Lines(Struct, frozen=True):
    texts: tuple[str, ...]
    keys: tuple[str, ...]
    """Without indentation, which differs between a read, a search hit and a patch."""
    names: tuple[tuple[str, ...], ...]
    tokens: tuple[int, ...]
    all_names: tuple[str, ...]


def names_in(text: str) -> tuple[str, ...]:
    """Identifiers, file names and ids: the words that a model cannot guess and has to spell exactly."""
    return tuple(
        [word for word in _NAME.findall(text) if not (word.isalpha() and (word[1:].islower() or word.isupper()))]
    )


def split(text: str, count: Counter, *, hits: bool = False) -> Lines:
    """With `hits`, a line's key leaves out what a search or a diff puts before it."""
    rows = text.split("\n")
    if len(rows) > MOST_LINES:
        rows = [*rows[: MOST_LINES // 2], GAP, *rows[-MOST_LINES // 2 :]]
    texts = tuple([piece.rstrip() for row in rows for piece in _pieces(row)][: 2 * MOST_LINES])
    keys = tuple([_HIT.sub("", text.strip(), 1) for text in texts] if hits else map(str.strip, texts))
    names = tuple(map(names_in, texts))
    all_names = tuple(dict.fromkeys(chain.from_iterable(names)))
    return Lines(texts, keys, names, tuple([count(text) + 1 for text in texts]), all_names)


def _pieces(row: str) -> list[str]:
    return [row] if len(row) <= 2 * output.LONG_LINE else _PIECE.findall(row[:200_000])


@remembered
def result_lines(result: Part, count: Counter, is_file: bool) -> Lines:
    text = output.plain(result)
    bare, numbered = _NUMBERED.subn("", text)
    return split(bare if is_file and 2 * numbered > text.count("\n") else text, count, hits=not is_file)


@remembered
def call_lines(use: Use, count: Counter) -> Lines:
    return split("\n".join(strings_in(use.arguments)), count, hits=use.kind == "edit")


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
