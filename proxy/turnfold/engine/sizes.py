"""Sizes as people write them in settings and options."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_TOKEN_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}
_BYTE_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SIZE = re.compile(r"(\d{1,3}(?:[,_ ]\d{3}){1,4}|\d{1,15})(\.\d{1,9})? ?([a-z]*)")


def parse_tokens(value: Any) -> int:
    return _parse(value, _TOKEN_UNITS, "a number of tokens, such as 32000 or 32k")


def parse_bytes(value: Any) -> int:
    return _parse(value, _BYTE_UNITS, "a size, such as 64MiB")


def _parse(value: Any, units: dict[str, int], expected: str) -> int:
    found = _SIZE.fullmatch(str(value).strip().lower())
    # Without a unit, `32.000` is a thousands separator to some people and a fraction to others.
    if not found or found[3] not in units or (found[2] and not found[3]):
        raise ValueError(f"expected {expected}")
    return round(float(re.sub(r"\D", "", found[1]) + (found[2] or "")) * units[found[3]])


Tokens = Annotated[int, BeforeValidator(parse_tokens), Field(gt=0)]
Bytes = Annotated[int, BeforeValidator(parse_bytes), Field(gt=0)]
