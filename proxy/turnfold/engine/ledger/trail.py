"""A compact trail of what was done: files changed, commands with their outcome, and failures."""

import re
from collections.abc import Sequence

from turnfold.engine import output
from turnfold.engine.steps import Step
from turnfold.tokens import Counter
from turnfold.transcript import Part, Place, remembered

COMMAND_CHARS = 200
OUTCOME_CHARS = 160
FILES_SHARE = 0.3
VERBS = {"read": "read", "edit": "changed", "write": "wrote"}

_WRAPPING = re.compile(r"</?\w+>|Chunk ID:|Wall time:|Process (?:exited|running)|Original token|\w+:$|Exit [Cc]ode")


def trail(steps: Sequence[Step], room: int, count: Counter) -> tuple[dict[Place, str], list[str]]:
    """A line for each of the newest steps, and lists of the files that older steps changed and read."""
    lines: dict[Place, str] = {}
    told: set[str] = set()
    older: list[Step] = []
    left = int(room * (1 - FILES_SHARE))
    for step in reversed(steps):
        if older:
            older.append(step)
        elif step.use.kind not in ("plan", "ask") and (what := doing(step)) not in told:
            line = f"- {what}{_outcome(step.result, step.use.kind)}"
            left -= count(line) + 1
            if left < 0:
                older.append(step)
            else:
                lines[step.place] = line
                told.add(what)
    return lines, _files(older, int(room * FILES_SHARE), count)


def doing(step: Step) -> str:
    use = step.use
    if use.kind in VERBS and use.paths:
        return f"{VERBS[use.kind]} {', '.join(use.paths[:8])}"
    what = use.label or (use.key or "").removeprefix(use.tool)
    first, more, _ = what[: 2 * COMMAND_CHARS].strip().partition("\n")
    verb = {"run": "ran", "search": "searched"}.get(use.kind, f"called {use.tool}")
    return f"{verb} {output.shortened(first, COMMAND_CHARS)}{more and ' …'}".rstrip()


@remembered
def _outcome(result: Part, kind: str) -> str:
    text, failed = output.plain(result), output.failed(result)
    if not failed and (kind in VERBS or kind == "search"):
        return ""
    code = output.exit_code(result)
    status = f"FAILED, exit {code}" if code else "FAILED" if failed else "ok" if code == 0 else ""
    failures = list(output.failing_lines(text[:20_000]))[:20] if kind == "run" and code != 0 else []
    lines = [line.strip() for line in (text[:1000] if failed or kind != "run" else text[-1000:]).split("\n")]
    lines = [line for line in lines if line and not _WRAPPING.match(line)] or [""]
    # A traceback names its cause last.
    causes = [line for line in failures if not line.startswith("Traceback")] or failures
    gist = causes[0].strip() if causes else lines[0] if failed or kind != "run" else lines[-1]
    told = ": ".join(filter(None, (status, output.shortened(gist, OUTCOME_CHARS))))
    return f" → {told}" if told else ""


def _files(steps: Sequence[Step], room: int, count: Counter) -> list[str]:
    lists = []
    listed: set[str] = set()
    for heading, kinds in (("changed", ("edit", "write")), ("read", ("read",))):
        done = (step for step in steps if step.use.kind in kinds and not output.failed(step.result))
        paths = [path for path in dict.fromkeys(path for step in done for path in step.use.paths) if path not in listed]
        listed.update(paths)
        shown = []
        for path in paths:
            room -= count(path) + 1
            if room < 10:
                break
            shown.append(path)
        if shown:
            more = f" and {len(paths) - len(shown)} more" if len(shown) < len(paths) else ""
            lists.append(f"- {heading}: {', '.join(shown)}{more}")
    return lists
