"""What an edit or a write shows of its files: the lines that it put there, and those that it took away."""

import re

from msgspec import Struct

from turnfold.engine.ledger.lines import Lines, split, strings_in
from turnfold.engine.ledger.markup import GAP
from turnfold.engine.tools import Use, normal_path
from turnfold.tokens import Counter
from turnfold.transcript import remembered

_OLD_KEY = re.compile(r"old_?(?:str|string|text)", re.IGNORECASE)
_NEW_KEY = re.compile(r"new_?(?:str|string|text)|content|file_text", re.IGNORECASE)
_PATCHED = re.compile(
    r"^\*\*\* (?:Update|Add|Delete) File: (.+)\n((?:(?:[ +@-].*|\*\*\* (?:Move|End of).*|)\n)*)", re.M
)
_SCRIPT_WRITES = re.compile(r"\.write(?:_text|lines|FileSync)?\(")
_QUOTED_FILE = re.compile(r"""["']([\w./-]{1,300}\.\w{1,8})["']""")


class Change(Struct, frozen=True):
    path: str
    written: Lines | None = None
    """None where a command changed the file in a way that cannot be told."""
    removed: frozenset[str] = frozenset()


@remembered
def changes_of(use: Use, count: Counter) -> list[Change]:
    texts = list(strings_in(use.arguments))
    scripts = (text for text in texts if use.subject != use.label and _SCRIPT_WRITES.search(text))
    by_script = [Change(normal_path(path)) for text in scripts for path in _QUOTED_FILE.findall(text)]
    if use.kind not in ("edit", "write"):
        return by_script
    if patches := [found for text in texts if "*** Begin Patch" in text for found in _PATCHED.findall(text)]:
        return [_patched(normal_path(path), body, count) for path, body in patches]
    old, new = _given(use, _OLD_KEY), _given(use, _NEW_KEY)
    if use.kind == "write" and not new:
        # A here-document, without the command before it and the delimiter after it.
        new = use.label.strip().partition("\n")[2].rpartition("\n")[0]
    if not (use.paths and (old or new)):
        return [*map(Change, use.paths), *by_script]
    return [_change(use.paths[0], old.split("\n"), new, count), *by_script]


def _given(use: Use, key: re.Pattern[str]) -> str:
    edits = use.arguments.get("edits")
    pairs = (
        pair
        for edit in (edits if isinstance(edits, list) else [use.arguments])
        if isinstance(edit, dict)
        for pair in edit.items()
    )
    return f"\n{GAP}\n".join(text for name, text in pairs if key.fullmatch(name) and isinstance(text, str))


def _patched(path: str, body: str, count: Counter) -> Change:
    rows = body.rstrip("\n").split("\n")
    new = "\n".join(GAP if row.startswith(("@", "*")) else row[1:] for row in rows if not row.startswith("-"))
    return _change(path, [row[1:] for row in rows if row.startswith("-")], new, count)


def _change(path: str, old: list[str], new: str, count: Counter) -> Change:
    written = split(new, count)
    return Change(path, written, frozenset(map(str.strip, old)).difference(written.keys))
