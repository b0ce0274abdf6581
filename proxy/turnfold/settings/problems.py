"""Words for what is wrong in the settings: the key, the cause and a suggestion."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from turnfold.errors import ConfigError

KeyPath = tuple[str | int, ...]

_SECRET = re.compile(r"key|token$|url", re.IGNORECASE)


class BadSetting(ConfigError):
    """Problems, each under the path of its key."""

    def __init__(self, *problems: tuple[KeyPath, str]) -> None:
        super().__init__("\n".join(worded(path, text) for path, text in problems))
        self.problems = problems


def worded(path: KeyPath, text: str) -> str:
    return f"{'.'.join(map(str, path))}: {text}" if path else text


def suggestion(given: str, known: Iterable[str]) -> str:
    known = list(known)
    if close := difflib.get_close_matches(given.lower(), known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(known)}" if known else "none is known here"


def from_validation(failure: ValidationError, model: type[BaseModel], under: KeyPath = ()) -> BadSetting:
    problems = []
    for error in failure.errors():
        path = error["loc"]
        if error["type"] == "extra_forbidden":
            text = f"unknown key; {suggestion(str(path[-1]), _keys_at(model, path[:-1]))}"
        elif error["type"] == "missing":
            text = "this key is required"
        elif error["type"] in ("model_type", "dict_type"):
            text = f"expected keys with values, such as `{next(iter(_keys_at(model, path)), 'name')}: ...`"
        else:
            text = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
            if isinstance(error["input"], str | int | float) and not any(_SECRET.search(str(key)) for key in path[-2:]):
                text += f", not {error['input']!r}"
        problems.append(((*under, *path), text))
    return BadSetting(*problems)


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    for key in path:
        fields = getattr(annotation, "model_fields", {})
        annotation = fields[key].annotation if key in fields else (get_args(annotation) or [None])[-1]
    return list(getattr(annotation, "model_fields", ()))
