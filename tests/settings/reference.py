"""Writes the reference in docs/configuration.md from the pydantic models: `python -m tests.settings.reference`."""

from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel

from turnfold.engine.strategies import BUILT_IN
from turnfold.settings.models import Settings

PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"
MARK = "<!-- Generated from here on: python -m tests.settings.reference -->"


def page():
    sections = {name: field for name, field in Settings.model_fields.items() if _section_of(field)}
    tables = [_table("The top level", Settings, without=sections)]
    for name, field in sections.items():
        if name == "defaults":
            tables.append(_table("`defaults` and `models.NAME`", _section_of(field)))
        elif name != "models":
            title = f"{name}.NAME" if get_origin(field.annotation) is dict else name
            tables.append(_table(f"`{title}`", _section_of(field)))
    tables += [_table(f"`options` of `{name}`", strategy.Options) for name, strategy in BUILT_IN.items()]
    return "\n\n".join([PAGE.read_text().partition(MARK)[0] + MARK, *tables]) + "\n"


def _table(title, model, without=()):
    return "\n".join([f"### {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *_rows(model, "", without)])


def _rows(model, prefix, without=()):
    for name, field in model.model_fields.items():
        if name in without:
            continue
        if inner := _section_of(field):
            yield from _rows(inner, f"{prefix}{name}.")
        else:
            assert field.description, f"{model.__name__}.{name} needs a description"
            yield f"| `{prefix}{name}` | {_default(field)} | {field.description}{_choices(field)} |"


def _section_of(field):
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _default(field):
    value = field.default
    if field.is_required():
        return "required"
    if value in (None, [], {}):
        return ""
    if isinstance(value, int) and value and value % 2**20 == 0:
        return f"`{value // 2**20}MiB`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _choices(field):
    names = [name for kind in get_args(field.annotation) for name in get_args(kind) if isinstance(name, str)]
    return f" One of {', '.join(f'`{name}`' for name in names)}." if names else ""


if __name__ == "__main__":
    PAGE.write_text(page())
