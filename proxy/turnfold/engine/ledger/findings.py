"""What was found out and decided: the assistant's words, its plan, and the results that are kept whole."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from turnfold.agents.calls import plans
from turnfold.agents.calls.arguments import first_text
from turnfold.agents.calls.tool_kinds import is_finishing
from turnfold.agents.paths import is_document
from turnfold.agents.profiles import ARGUMENTS
from turnfold.agents.results import instructions
from turnfold.agents.results.backrefs import holds_content
from turnfold.agents.results.files import file_text
from turnfold.agents.tool_steps import ToolStep
from turnfold.agents.turns.authorship import assistant_prose, share_of
from turnfold.engine.ledger import markup
from turnfold.engine.ledger.entries import Entry, estimate, recency
from turnfold.engine.ledger.later_changes import LaterChanges
from turnfold.engine.ledger.user_turns import MIN_RULES_TOKENS, SHORT_ANSWER_CHARS
from turnfold.tokens import TokenCounter
from turnfold.transcript import Transcript

MIN_REMARK_TOKENS, MIN_ANSWER_TOKENS = 60, 120
ANSWER_WEIGHT = 3
"""An answer sums up a piece of work, while a remark on the way mostly announces the next step."""
NEWEST_ANSWERS, NEWEST_ANSWER_WEIGHT = 3, 10
"""The person's latest requests reply to these, and a plan that was accepted is among them."""
OPEN_ITEM, MIN_OPEN_ITEMS = "- [ ] ", 2
CHOSEN_FROM_WEIGHT = 2
"""A short reply such as "do option B" means nothing without the answer before it."""
MAX_ORIGIN_CHARS = 200
MAX_MIXED_TOKENS = 4000
"""A file of rules cannot be told from other output beside it, so the whole is kept only up to this size."""


def assistant_words(
    history: Transcript, steps: Sequence[ToolStep], reported: Sequence[Entry], end: int, room: int
) -> list[Entry]:
    """Return the assistant's texts and its sub-agents' reports before `end`, in the order in which they are kept."""
    now = len(history.starts)
    working_turns = {step.turn for step in steps}
    answers: list[Entry] = []
    remarks: list[Entry] = []
    seen: set[str] = set()
    taken: Counter[bool] = Counter()
    for indices in reversed(history.rounds[: history.rounds_before(end)]):
        turn = history.turn_at(indices.stop - 1)
        is_answer = turn not in working_turns
        if taken[is_answer] > room:
            continue  # newer ones of its kind fill the room
        for place, written in assistant_prose(history, indices):
            if not (text := written.strip()) or text in seen:
                continue
            seen.add(text)
            tokens = share_of(history[place], text)
            entry = Entry(place=place, tag="assistant", text=text, tokens=tokens, min_tokens=MIN_REMARK_TOKENS)
            taken[is_answer] += entry.claim.least
            if is_answer:
                weight = NEWEST_ANSWER_WEIGHT if len(answers) < NEWEST_ANSWERS else ANSWER_WEIGHT * recency(now - turn)
                weight *= CHOSEN_FROM_WEIGHT if _has_short_reply(history, indices) else 1
                answers.append(replace(entry, min_tokens=MIN_ANSWER_TOKENS, weight=weight))
            else:
                remarks.append(replace(entry, weight=recency(now - turn)))
    reports = [_report(step, now) for step in reversed(steps) if step.index < end and is_report(step)]
    reports += (entry for step in reversed(steps) if step.index < end for entry in _answer_in_call(step, now))
    reports += (
        replace(entry, weight=ANSWER_WEIGHT * recency(now - history.turn_at(entry.place[0]))) for entry in reported
    )
    return sorted([*answers, *reports, *remarks], key=lambda entry: -entry.weight)


def _answer_in_call(step: ToolStep, now: int) -> Iterator[Entry]:
    """Yield what the assistant told the person through a tool, as some agents do with every answer."""
    call = step.call
    speaks = call.kind == "ask" or is_finishing(call.tool)
    if speaks and (text := first_text(call.arguments, ARGUMENTS.answer)):
        yield Entry(
            place=(step.index, -1),
            tag="assistant",
            text=text,
            tokens=estimate(text),
            min_tokens=MIN_ANSWER_TOKENS,
            weight=ANSWER_WEIGHT * recency(now - step.turn),
        )


def _has_short_reply(history: Transcript, indices: range) -> bool:
    reply = history.messages[indices[-1]]
    return reply.role == "user" and 0 < len(reply.text) <= SHORT_ANSWER_CHARS


def is_report(step: ToolStep) -> bool:
    """Whether a result is what a sub-agent found, which no further call gives back."""
    return step.call.kind == "agent" and holds_content(step) and step.result.tokens > MIN_REMARK_TOKENS


def _report(step: ToolStep, now: int) -> Entry:
    text = markup.readable(step.output)
    about = f"from {step.call.tool}, a sub-agent's report"[:MAX_ORIGIN_CHARS]
    weight = ANSWER_WEIGHT * recency(now - step.turn)
    return Entry(
        place=step.place,
        tag="output",
        about=about,
        text=text,
        tokens=share_of(step.result, text),
        min_tokens=MIN_ANSWER_TOKENS,
        weight=weight,
    )


def plan_entries(steps: Sequence[ToolStep], end: int, count: TokenCounter) -> list[Entry]:
    """Return the newest plan of each kind, the newest first, unless the rounds that stay hold a newer one."""
    return [
        Entry(
            place=plan.step.place,
            tag="plan",
            about=f"as the assistant last wrote it with {plan.written_with}"[:MAX_ORIGIN_CHARS],
            text=plan.text,
            tokens=count(plan.text),
            min_tokens=MIN_ANSWER_TOKENS,
        )
        for plan in sorted(plans.plans_before(steps, end), key=lambda plan: plan.step.place, reverse=True)
    ]


def kept_results(steps: Sequence[ToolStep], end: int, changes: LaterChanges) -> dict[str, list[Entry]]:
    """Return the results of exempt tools, the files of rules, and the checklists and skills before `end`.

    Each is labelled as the result that it is, and the newest comes first. One that a later result repeats is left out.
    """
    kept: dict[str, list[Entry]] = {"exempt": [], "rule_files": [], "guides": []}
    seen: set[object] = set()
    for step in reversed(steps):
        if not (found := whole_result(step)):
            continue
        text, paths, origin = found
        request = None if step.call.exempt else (step.call.key, *paths)
        is_repeated = text in seen or (request is not None and request in seen)
        seen.update((text, request))
        if step.index < end and not is_repeated:
            if any(changes.is_changed(path, step.place) for path in paths):
                origin += ", as it was BEFORE a later change"
            tokens = share_of(step.result, text)
            entry = Entry(
                place=step.place, tag="output", about=origin, text=text, tokens=tokens, min_tokens=MIN_RULES_TOKENS
            )
            part = "exempt" if step.call.exempt else "rule_files" if instructions.rule_files(step) else "guides"
            kept[part].append(entry)
    return kept


def _checklist(step: ToolStep) -> tuple[str, ...]:
    """Return the path of a document with open items that a step read. It often is the task in detail."""
    call = step.call
    reads_document = call.kind == "read" and len(call.paths) == 1 and is_document(call.paths[0])
    return call.paths if reads_document and step.result.text.count(OPEN_ITEM) >= MIN_OPEN_ITEMS else ()


def whole_result(step: ToolStep) -> tuple[str, Sequence[str], str] | None:
    """Return the text of a result that is kept whole, with the files that it shows and its origin."""
    call, text = step.call, step.result.text
    files = instructions.rule_files(step) or _checklist(step)
    if (call.exempt or files or call.kind == "skill") and text and holds_content(step):
        is_mixed = bool(files) and (call.kind != "read" or files != call.paths)
        if is_mixed and not call.exempt and step.result.tokens > MAX_MIXED_TOKENS:
            return None
        source = " ".join(filter(None, [call.tool, call.label]))
        origin = f"from {source}" if is_mixed or not files else f"from {', '.join(files)}, a file that was read"
        text = file_text(step) if files and not is_mixed else step.output
        return text, files or call.paths, origin[:MAX_ORIGIN_CHARS]
    if appended := instructions.appended_rules(step):
        path, text = appended
        return text, [path], f"from {call.tool}, after the file's text"[:MAX_ORIGIN_CHARS]
    return None
