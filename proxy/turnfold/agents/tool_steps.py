"""The steps of a history: each result, joined to the call that it answers."""

import re
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from turnfold.agents.calls.arguments import first_text
from turnfold.agents.calls.task_table import changes_tasks
from turnfold.agents.calls.text_actions import action_in, last_text
from turnfold.agents.calls.tool_call import ToolCall, describe_call, in_folder, tool_call_of
from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.agents.paths import normal_path
from turnfold.agents.patterns import Patterns
from turnfold.agents.profiles import ARGUMENTS
from turnfold.agents.recognition import patterns_by_message
from turnfold.agents.results import failures, outputs
from turnfold.agents.turns.authorship import output_places
from turnfold.transcript import Action, Part, Place, Transcript, memoized

MAX_REPORTED_NAME_CHARS = 100

_TRACKED_TASK = re.compile(r"(?:(Created)|Updated) task (\w{1,40})")


class ToolStep(Struct, frozen=True, gc=False):
    """A call with its result. For an agent that writes its calls as text, the result is a user text."""

    call: ToolCall
    result: Part
    place: Place
    """Where the result stands."""
    turn: int
    """The number of the assistant turn that made the call, from 1. It is 0 in the head."""
    patterns: Patterns
    """The wordings of the agents that were recognized by then."""
    may_be_refused: bool = False
    """It is a command with an answer that leaves open whether it ran."""

    @property
    def index(self) -> int:
        return self.place[0]

    @property
    def output(self) -> str:
        """The result without the client's own lines, except for handles. It is made anew each time."""
        return outputs.output(self.result, self.call, self.patterns)

    @property
    def exit_code(self) -> int | None:
        return outputs.exit_code(self.result, self.call, self.patterns)

    @property
    def failed(self) -> bool:
        """True only if the call is known to have failed."""
        return failures.failed(self.result, self.call, self.patterns)

    @property
    def reported_tool(self) -> str:
        """The tool's name for a report. A name that was written as text may hold any words of the message."""
        return self.call.tool[:MAX_REPORTED_NAME_CHARS] if self.result.kind == "result" else "output"

    def action(self, pass_name: str, text: str) -> Action:
        """The report's entry for replacing the result with `text`."""
        return Action(self.index, pass_name, self.reported_tool, self.call.subject, len(self.result.text), len(text))


@memoized
def steps_of(history: Transcript, tools: ToolKinds) -> list[ToolStep]:
    """Every step in order of time, whether the agent calls tools or writes its calls as text."""
    steps = []
    folder = ""
    expects_exit_code = False
    for step in sorted([*_written_steps(history, tools), *_native_steps(history, tools)], key=attrgetter("place")):
        call = step.call
        may_be_refused = False
        if call.command:
            folder = call.command.entered or folder
            call = in_folder(call, folder) if folder else call
            may_be_refused = failures.may_be_refused(step.result, call, step.patterns, expects_exit_code)
            expects_exit_code = expects_exit_code or outputs.exit_code(step.result, call, step.patterns) == 0
        elif call.kind in ("agent", "plan", "other") or len(call.paths) > 1:
            call = _as_answered(step.result, call, step.patterns)
        is_as_made = call is step.call and not may_be_refused
        steps.append(step if is_as_made else replace(step, call=call, may_be_refused=may_be_refused))
    return steps


@memoized
def steps_after_head(history: Transcript, tools: ToolKinds) -> list[ToolStep]:
    """The steps that a fold can remove or rewrite."""
    return [step for step in steps_of(history, tools) if step.turn]


@memoized
def _as_answered(result: Part, call: ToolCall, patterns: Patterns) -> ToolCall:
    """The call as its result shows it. A launch gives no report, and the person may have edited a plan."""
    if call.kind == "agent" and (call.has_flag(ARGUMENTS.in_background) or patterns.launch.match(result.text)):
        return replace(call, kind="other", memo={})
    if call.kind == "plan" and (
        heading := patterns.approved_plan.search(text := outputs.output(result, call, patterns))
    ):
        return replace(call, arguments={"plan": text[heading.end() :]}, memo={})
    if patterns.task_table_tool.fullmatch(call.tool) and changes_tasks(first_text(call.arguments, ARGUMENTS.query)):
        return replace(call, kind="plan", memo={})
    if patterns.task_tracker_tool.fullmatch(call.tool):
        return _as_tracked(call, outputs.output(result, call, patterns))
    if call.kind == "read" and (wrapped := outputs.wrapper(result, call, patterns)) and not wrapped.failed:
        missing = set(map(normal_path, wrapped.failed_subjects))
        return replace(call, paths=tuple(path for path in call.paths if path not in missing), memo={})
    return call


def _as_tracked(call: ToolCall, answer: str) -> ToolCall:
    """A call to a tracker as one about a task of the plan. Only the answer has a new task's id."""
    if not (found := _TRACKED_TASK.match(answer)):
        return call
    given = call.arguments
    fields = {
        ARGUMENTS.task_id[0]: found[2],
        ARGUMENTS.task_title[0]: given.get("title"),
        "status": "open" if found[1] else given.get("status"),
    }
    return replace(call, kind="plan", arguments={name: value for name, value in fields.items() if value}, memo={})


def _native_steps(history: Transcript, tools: ToolKinds) -> Iterator[ToolStep]:
    """Ids repeat in some clients, so a result belongs to the nearest turn with its id."""
    patterns = patterns_by_message(history)
    starts = set(history.starts)
    waiting: dict[str, list[Part]] = {}
    called_in: dict[str, int] = {}
    turn = 0
    for index, message in enumerate(history.messages):
        turn += index in starts
        for position, part in enumerate(message.parts):
            if part.kind == "call" and called_in.get(part.call_id) == turn:
                waiting[part.call_id].append(part)
            elif part.kind == "call":
                waiting[part.call_id], called_in[part.call_id] = [part], turn
            elif part.kind == "result":
                calls = waiting.get(part.call_id)
                call = tool_call_of(_take_call(calls, part), tools) if calls else _missing_call(part)
                yield ToolStep(call, part, (index, position), turn, patterns[index])


def _take_call(calls: list[Part], result: Part) -> Part:
    """Remove and return the call that a result answers: the one with its id, or of its tool, or else the first."""
    if len(calls) == 1:
        return calls.pop()
    if result.optional_id and calls[0].optional_id:
        named = (call for call in calls if call.optional_id == result.optional_id)
    else:
        named = (call for call in calls if result.name in ("", call.name))
    call = next(named, calls[0])
    calls.remove(call)
    return call


def _missing_call(result: Part) -> ToolCall:
    """A result that has an author in place of a call is another agent's report."""
    return ToolCall(result.name, "agent") if result.name and not result.call_id else ToolCall("tool")


def _written_steps(history: Transcript, tools: ToolKinds) -> Iterator[ToolStep]:
    patterns = patterns_by_message(history)
    places = output_places(history)
    answered = 0
    for index, position in sorted(places):
        result = history[index, position]
        if (index, position + 1) in places and patterns[index].only_prefix.fullmatch(result.text):
            continue
        turn = history.turn_at(index)
        # An action has one result. What follows that is the client's own.
        text = _action_text(history, history.starts[turn - 1], index) if turn > answered else None
        answered = turn
        call = _written_call(text, tools) if text else ToolCall("action")
        yield ToolStep(call, result, (index, position), turn, patterns[index])


def _action_text(history: Transcript, start: int, end: int) -> Part | None:
    """The text in which a turn may have written an action. One that makes calls writes none."""
    makes_calls = any(part.kind == "call" for _, part in history.parts(range(start, end)))
    return None if makes_calls else last_text(history.messages[start])


@memoized
def _written_call(text: Part, tools: ToolKinds) -> ToolCall:
    if not (action := action_in(text)):
        return ToolCall("action")
    kind = tools.kind(action.tool, action.arguments)
    return describe_call(action.tool, kind, action.arguments, exempt=tools.exempts(action.tool))
