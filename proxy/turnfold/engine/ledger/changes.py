"""What a call shows of the files that it changes: the lines that it put there, and those that it took away."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from turnfold.engine.ledger.lines import Lines, strings_in
from turnfold.engine.ledger.markup import GAP
from turnfold.engine.ledger.work import is_command
from turnfold.engine.tools import Use, normal_path
from turnfold.transcript import remembered

_OLD_KEY = re.compile(r"old_?(?:str|string|text)", re.IGNORECASE)
_NEW_KEY = re.compile(r"new_?(?:str|string|text)|content|file_text", re.IGNORECASE)
_PATCHED = re.compile(
    r"^(\*\*\* (?:Update|Add|Delete) File: (.+))\n((?:(?:[ +@-].*|\*\*\* (?:Move|End of).*|)\n)*+)", re.MULTILINE
)
_SCRIPT_WRITES = re.compile(r"\.write(?:_text|lines|FileSync)?\(")
_QUOTED_FILE = re.compile(r"""["']([\w./-]{1,300}\.\w{1,8})["']""")
_REPLACES_FILES = re.compile(r"(?:^|[;&|] ?)(?:git (?:checkout|restore|rm|mv)|rm|mv|tee) ([^;&|\n]*+)", re.MULTILINE)
_FILE = re.compile(r"[\w./][\w./-]{0,300}\.\w{1,8}")
SHORTEST_PIECE = 12
"""The first and last lines of a longer edit need not be unique, so a short one says nothing."""


class Change(Struct, frozen=True):
    path: str
    written: Lines | None = None
    """None where a command changed the file in a way that cannot be told."""
    removed: frozenset[str] = frozenset()
    patch_heading: str = ""
    """A patch is quoted as a patch, under its own heading."""
    pieces: frozenset[str] = frozenset()
    """Those of `removed` that may be only a part of their line."""


@remembered
def changes_of(use: Use) -> list[Change]:
    if use.kind not in ("edit", "write", "run"):
        return []
    texts = list(strings_in(use.arguments))
    if patches := [found for text in texts if "*** Begin Patch" in text for found in _PATCHED.findall(text)]:
        return [_patched(*patch) for patch in patches]
    by_script = _by_script(texts, use.label) if is_command(use) else []
    old, new = _given(use, _OLD_KEY), _given(use, _NEW_KEY)
    if use.kind == "write" and not new:
        # A here-document, without the command before it and the delimiter after it.
        new = use.label.strip().partition("\n")[2].rpartition("\n")[0]
    if use.kind == "run" or not (use.paths and (old or new)):
        return [*map(Change, use.paths), *by_script]
    written = Lines(new)
    removed = _taken_away(old.split("\n"), written)
    return [Change(use.paths[0], written, removed, pieces=removed.intersection(_edges(old))), *by_script]


def _edges(old: str) -> Iterator[str]:
    for edit in old.split(f"\n{GAP}\n"):
        first, *others = map(str.strip, edit.strip().split("\n"))
        if others:
            yield from (row for row in (first, others[-1]) if len(row) >= SHORTEST_PIECE)
        else:
            yield first


def _by_script(texts: Iterable[str], command: str) -> list[Change]:
    """A script that writes files may have changed any that it names, and so may `git checkout` or `mv`."""
    paths = [path for text in texts if _SCRIPT_WRITES.search(text) for path in _QUOTED_FILE.findall(text)]
    paths += (word for words in _REPLACES_FILES.findall(command) for word in words.split() if _FILE.fullmatch(word))
    return [Change(normal_path(path)) for path in dict.fromkeys(paths)]


def _given(use: Use, key: re.Pattern[str]) -> str:
    """The texts under a kind of key, in the call's one edit or its several, with gaps between them."""
    listed = use.arguments.get("edits")
    edits = listed if isinstance(listed, list) else [use.arguments]
    pairs = (pair for edit in edits if isinstance(edit, dict) for pair in edit.items())
    return f"\n{GAP}\n".join(text for name, text in pairs if key.fullmatch(name) and isinstance(text, str))


def _patched(heading: str, path: str, body: str) -> Change:
    rows = body.rstrip("\n").split("\n")
    staying = (GAP if row.startswith(("@", "*")) else row for row in rows if not row.startswith("-"))
    written = Lines("\n".join(staying), prefixed=True)
    removed = _taken_away((row[1:] for row in rows if row.startswith("-")), written)
    return Change(normal_path(path), written, removed, heading)


def _taken_away(old: Iterable[str], written: Lines) -> frozenset[str]:
    return frozenset(map(str.strip, old)).difference(written.keys, [""])
