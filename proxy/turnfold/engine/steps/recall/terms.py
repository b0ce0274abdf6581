"""Turns text into the words that the index holds and that a query asks for."""

import re
from functools import lru_cache
from itertools import pairwise

from turnfold.engine import truncate

MAX_QUERY_CHARS = 2000
MAX_QUERY_TERMS = 64
MIN_QUERY_TERMS = 2
"""Fewer are a word of assent or an order such as "retry", unless they are asked as a question."""

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. The last has spaces, but joins its endings to the word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# With all but words blanked out, the pattern can skip from one blank to the next, which is twice as fast.
_WORDS_ONLY = re.sub(rb"\W", b" ", bytes(range(256)))
_CAMEL_CASE = re.compile(rb" [A-Za-z][a-z0-9]*+[A-Z]++[a-z][A-Za-z0-9]*+")
# Unlike `\w`, this keeps the vowel signs of Indic scripts within their word.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0966-\u0eff\u1000-\u109f\u1780-\u17ff])+")

_STOP_WORDS_BY_KIND = (
    "a an the this that these those some any all each both either other such no not",
    "i me my we us our you your he him his she her it its they them their there here",
    "am is are was were be been being do does did done have has had can could may might must shall should will would",
    "s t d m re ve ll don doesn didn isn wasn",
    "what which who whom whose when where why how and or but if so as than then because while whether",
    "about after at before by for from in into of off on out over to up with",
    "also again ever just now too very yet please thanks thank ok okay yes go ahead continue let",
)
STOP_WORDS = frozenset(" ".join(_STOP_WORDS_BY_KIND).split())
"""These are rare in code and logs, so that rarity alone would take them for telling words."""


def searchable(text: str) -> str:
    """Return a text with its identifiers also in parts, and with scripts that have no spaces as pairs of letters."""
    if not text.isascii():
        text = _UNSPACED.sub(_pairs, text.encode(errors="replace").decode())
    identifiers = _CAMEL_CASE.findall(f" {text}".encode("ascii", "replace").translate(_WORDS_ONLY))
    return "".join([text, *map(_in_parts, identifiers)])


def query_terms(words: str) -> list[str]:
    """Return the distinct terms of a person's words, or none if a search is pointless. No term holds query syntax."""
    if len(words) > MAX_QUERY_CHARS:
        words = " ".join(truncate.ends(words, MAX_QUERY_CHARS))
    terms = [term for term in dict.fromkeys(_WORD.findall(searchable(words).lower())) if term not in STOP_WORDS]
    is_question = words.rstrip().endswith(("?", "？"))
    return terms[:MAX_QUERY_TERMS] if is_question or len(terms) >= MIN_QUERY_TERMS else []


@lru_cache(maxsize=2048)
def _in_parts(identifier: bytes) -> str:
    return _HUMP.sub(" ", identifier.decode())


def _pairs(run: re.Match[str]) -> str:
    return f" {' '.join(map(''.join, pairwise(run[0]))) or run[0]} "
