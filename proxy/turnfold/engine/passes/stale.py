"""The passes that drop what the history itself shows to be dead. Each proposes rewrites, oldest first."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from turnfold.engine import output
from turnfold.engine.notes import holds_content
from turnfold.engine.passes.draft import Draft, Rewrites
from turnfold.engine.steps import Step
from turnfold.engine.tools import normal_path, same_file
from turnfold.transcript import Part, remembered

LABEL_CHARS = 100
WORTH_CUTTING = 200
SHOWN_FILES = 5

_PATH = re.compile(r"[\w@~./\\-]{3,}")
_CONTEXT_LINE = re.compile(r"-\d+-.*")


def label(step: Step) -> str:
    """The tool and its subject, on one line."""
    return f"{step.use.tool} {output.shortened(' '.join(step.use.label[:1000].split()), LABEL_CHARS)}".rstrip()


def superseded_reads(candidates: Sequence[Step], steps: Sequence[Step]) -> Rewrites:
    """The same request, not just the same file: another range of lines is other content."""
    newest = {step.use.key: step for step in steps if step.use.kind in ("read", "skill") and holds_content(step.result)}
    for step in candidates:
        later = newest.get(step.use.key) if step.use.key else None
        # A much shorter answer may be an error in words that turnfold does not know.
        if later and later.place > step.place and 2 * len(later.result.text) >= len(step.result.text):
            size = len(step.result.text)
            yield (
                step,
                f"[turnfold dropped this {label(step)} ({size:,} characters): the same read comes again later.]",
            )


def stale_commands(candidates: Sequence[Step], steps: Sequence[Step]) -> Rewrites:
    newest = {step.use.key: step.place for step in steps if step.use.kind == "run" and step.use.key}
    for step in candidates:
        if newest.get(step.use.key or "", step.place) > step.place:
            kept = _outcome(step.result)
            if (dropped := len(step.result.text) - len(kept)) > WORTH_CUTTING:
                yield (
                    step,
                    f"{kept}\n[turnfold dropped {dropped:,} characters here: the same command runs again later.]",
                )


def dead_searches(candidates: Sequence[Step], steps: Sequence[Step]) -> Rewrites:
    """A search has done its job once a file that it found is opened or changed."""
    last_used: dict[str, dict[str, int]] = defaultdict(dict)
    for step in steps:
        for path in step.use.paths if step.use.kind in ("read", "edit", "write") else ():
            last_used[posixpath.basename(path)][path] = step.turn
    for step in candidates:
        if step.use.kind != "search":
            continue
        used = {
            path: None
            for found in _paths_in(step.result)
            for path, turn in last_used.get(posixpath.basename(found), {}).items()
            if turn > step.turn and same_file(found, path)
        }
        if used:
            more = f" and {len(used) - SHOWN_FILES} more" if len(used) > SHOWN_FILES else ""
            hits = sum(bool(line.strip()) for line in step.result.text.split("\n"))
            yield (
                step,
                f"[turnfold dropped the {hits:,} lines of this {label(step)}: files that it found were used later "
                f"({', '.join(list(used)[:SHOWN_FILES])}{more}). Search again for the full list.]",
            )


STALE_PASSES: dict[str, Callable[[Sequence[Step], Sequence[Step]], Rewrites]] = {
    "superseded-reads": superseded_reads,
    "stale-commands": stale_commands,
    "dead-searches": dead_searches,
}


def drop_stale(draft: Draft, candidates: Sequence[Step], steps: Sequence[Step], until: int) -> None:
    for name, stale in STALE_PASSES.items():
        draft.apply(name, stale(candidates, steps), until)


@remembered
def _outcome(result: Part) -> str:
    """The first two lines, the exit code and the first failure."""
    *kept, rest = [*output.plain(result).split("\n", 2), "", ""][:3]
    kept = [output.shortened(line, output.LONG_LINE) for line in kept]
    code = output.exit_code(result)
    if code is not None and output.exit_code(Part("result", "\n".join(kept))) is None:
        kept.append(f"exit code {code}")
    return "\n".join([*kept, next(output.failing_lines(rest), "")]).strip()


@remembered
def _paths_in(result: Part) -> tuple[str, ...]:
    words = dict.fromkeys(_PATH.findall(output.plain(result)))
    return tuple(normal_path(_CONTEXT_LINE.sub("", word).rstrip(".")) for word in words if "." in word or "/" in word)
