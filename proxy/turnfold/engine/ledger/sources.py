"""The texts that a ledger may quote, each with the lines that later steps show to be outdated."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from turnfold.engine import output
from turnfold.engine.ledger.changes import changes_of
from turnfold.engine.ledger.lines import Lines, call_lines, result_lines
from turnfold.engine.ledger.trail import doing
from turnfold.engine.notes import holds_content
from turnfold.engine.steps import Step
from turnfold.engine.tools import PATH_KEYS, same_file
from turnfold.tokens import Counter
from turnfold.transcript import Part, remembered

_TRUNCATED = re.compile(r"truncated|too large|showing (?:lines|abbrev)|elided|clipped", re.IGNORECASE)


class File(Struct, eq=False):
    """What the steps after some moment did to one file."""

    path: str
    removed: set[str] = set()
    replaced: bool = False
    """It was read or written whole, so nothing older is needed."""
    changed_unseen: bool = False
    reads: int = 0


class Source(Struct, frozen=True, eq=False):
    step: Step
    about: str
    lines: Lines
    outdated: frozenset[str] = frozenset()
    file: File | None = None


class _Files:
    def __init__(self) -> None:
        self._by_name: dict[str, list[File]] = defaultdict(list)
        self._by_path: dict[str, File] = {}

    def __getitem__(self, path: str) -> File:
        if path not in self._by_path:
            namesakes = self._by_name[posixpath.basename(path)]
            known = next((file for file in namesakes[-50:] if same_file(file.path, path)), None)
            if not known:
                namesakes.append(known := File(path))
            self._by_path[path] = known
        return self._by_path[path]


def sources_of(steps: Sequence[Step], count: Counter) -> Iterator[Source]:
    """Newest first, so that each source meets all that happened after it."""
    files = _Files()
    removed: set[str] = set()
    repeated: set[str | None] = set()
    for step in reversed(steps):
        use, failed = step.use, output.failed(step.result)
        if use.kind == "read" and use.paths:
            if holds_content(step.result):
                lines = result_lines(step.result, count, True)
                read = [files[path] for path in use.paths]
                if use.key not in repeated and not all(file.replaced for file in read):
                    yield _from_files(step, "read", lines, read)
                repeated.add(use.key)
                read[0].reads += 1
                read[0].replaced |= _is_whole(step)
            continue

        changes = changes_of(use, count) if not failed or use.subject != use.label else []
        for change in changes:
            file = files[change.path]
            if change.written and not file.replaced:
                yield _from_files(step, "written", change.written, [file])
            file.replaced |= use.kind == "write" and change.written is not None
            file.changed_unseen |= change.written is None
            file.removed |= change.removed
            removed |= change.removed

        if use.kind != "plan" and (use.key not in repeated or use.kind == "other"):
            repeated.add(use.key)
            about = f"{output.shortened(doing(step), 120)}, turn {step.turn}"
            if use.kind not in ("edit", "write") or not any(change.written for change in changes):
                lines = result_lines(step.result, count, False)
                yield Source(step, f"from: {about}", lines, frozenset(removed.intersection(lines.keys)))
            if use.kind in ("run", "other", "search"):
                yield Source(step, f"input of: {about}", call_lines(use, count))


def _from_files(step: Step, how: str, lines: Lines, files: Sequence[File]) -> Source:
    about = f"from {', '.join(file.path for file in files[:8])}, as {how} in turn {step.turn}"
    if any(file.changed_unseen for file in files):
        about += "; MAY BE OUTDATED, a command changed it later"
    outdated = frozenset().union(*(file.removed.intersection(lines.keys) for file in files))
    return Source(step, about, lines, outdated, files[0])


def _is_whole(step: Step) -> bool:
    use = step.use
    asked = {key for key, value in use.arguments.items() if value is not None and value != "view"}
    plain_cat = use.label.split()[-2:-1] == ["cat"] and "|" not in use.label
    return len(use.paths) == 1 and (asked <= set(PATH_KEYS) or plain_cat) and not _is_truncated(step.result)


@remembered
def _is_truncated(result: Part) -> bool:
    return bool(_TRUNCATED.search(result.text)) or result.text.count("\n") >= 1990
