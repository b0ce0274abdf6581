"""What the assistant concluded, and what it planned to do next."""

from collections.abc import Iterator, Sequence
from typing import Any

from turnfold.engine import cuts, output
from turnfold.engine.ledger import markup
from turnfold.engine.steps import Step
from turnfold.tokens import Counter
from turnfold.transcript import Part, Place, Transcript

SHORTEST = 40
REMARK_TOKENS = 80
OLDER_ANSWER_TOKENS = 150
REMARKS = 6
HINT = "They were part of this text"


def conclusions(history: Transcript, end: int, room: int, count: Counter) -> dict[tuple[Place, int], str]:
    """The assistant's answers to the person and its latest remarks, newest first until the room is used."""
    entries = {}
    remarks = answers = 0
    for place, part, is_answer in _said(history, end):
        if room < SHORTEST:
            break
        if not is_answer and remarks >= REMARKS:
            continue
        # The newest answer is what the person's next turn replies to, so it gets the most.
        most = (OLDER_ANSWER_TOKENS if answers else room * 2 // 3) if is_answer else REMARK_TOKENS
        remarks, answers = remarks + (not is_answer), answers + is_answer
        entry = markup.quoted("assistant", _within(part, min(most, room), count))
        if (size := count(entry) + 1) <= room:
            entries[place, 0] = entry
            room -= size
    return entries


def _said(history: Transcript, end: int) -> Iterator[tuple[Place, Part, bool]]:
    """Newest first, each with whether it ends a turn without an action."""
    for indices in reversed(history.rounds[: history.rounds_before(end)]):
        parts = [item for item in history.parts(indices) if history.messages[item[0][0]].role == "assistant"]
        calls = any(part.kind == "call" for _, part in parts)
        for place, part in reversed(parts):
            if part.kind == "text" and part.text.strip():
                prose, fence, _ = part.text.rpartition("\n```bash")
                if fence and not calls and part.text.rstrip().endswith("```"):
                    yield place, Part("text", prose.strip(), tokens=count_share(part, prose)), False
                else:
                    yield place, part, not calls


def count_share(part: Part, text: str) -> int:
    return part.tokens * len(text) // len(part.text)


def _within(part: Part, tokens: int, count: Counter) -> str:
    if part.tokens <= tokens:
        return part.text.strip()
    start, end = cuts.ends(part.text, len(part.text) * tokens // part.tokens * 9 // 10)
    return f"{start.strip()}\n{markup.GAP}\n{end.strip()}"


def plan(steps: Sequence[Step], end: int, room: int, count: Counter) -> str:
    """The newest plan and to-do list, unless the rounds that stay hold a newer one."""
    plans: dict[str, tuple[Step, str]] = {}
    tasks: list[list[str]] = []
    for step in steps:
        arguments = step.use.arguments
        if step.use.kind != "plan" or output.failed(step.result):
            continue
        if "subject" in arguments and "taskId" not in arguments:
            tasks.append(["pending", str(arguments["subject"])])
        elif str(number := arguments.get("taskId")).isdigit() and 0 < int(str(number)) <= len(tasks):
            tasks[int(str(number)) - 1][0] = str(arguments.get("status", "pending"))
        elif text := "\n".join(filter(None, map(_written, arguments.values()))):
            plans[step.use.tool] = (step, text)
    texts = [(step.turn, text) for step, text in plans.values() if step.index < end]
    if tasks:
        texts.append((len(steps), "\n".join(f"{n}. [{status}] {task}" for n, (status, task) in enumerate(tasks, 1))))
    text = "\n\n".join(text for _, text in sorted(texts))
    if not text or room < SHORTEST:
        return ""
    return markup.quoted("plan", _within(Part("text", text, tokens=count(text)), room, count), "as last written")


def _written(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(filter(None, map(_written, value)))
    if isinstance(value, dict):
        task = next((value[key] for key in ("content", "step", "title", "description") if key in value), None)
        return f"- [{value.get('status', 'pending')}] {task}" if task else ""
    return value if isinstance(value, str) else ""
