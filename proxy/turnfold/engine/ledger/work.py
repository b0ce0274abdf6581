"""The steps that a ledger tells of, whether an agent calls tools or writes its commands as text."""

from bisect import bisect_right

from turnfold.engine import output
from turnfold.engine.actions import action_in
from turnfold.engine.steps import Step, steps_of
from turnfold.engine.tools import Use, describe_use
from turnfold.engine.vocabulary import Vocabulary
from turnfold.engine.voices import last_text, output_places
from turnfold.transcript import Part, Transcript, remembered


@remembered
def work_of(history: Transcript, tools: Vocabulary) -> list[Step]:
    steps = [step for step in steps_of(history, tools) if step.turn]
    printed, answered = output_places(history), 0
    for place in sorted(printed):
        if output.is_only_a_heading(history[place]) and (place[0], place[1] + 1) in printed:
            continue
        turn = bisect_right(history.starts, place[0])
        # An action has one result. What follows that is the client's own.
        said = last_text(history.messages[history.starts[turn - 1]]) if turn > answered else None
        answered = turn
        use = _written_use(said, tools) if said else Use("action")
        steps.append(Step(use, history[place], place, turn))
    return sorted(steps, key=lambda step: step.place)


@remembered
def _written_use(said: Part, tools: Vocabulary) -> Use:
    action = action_in(said)
    return describe_use(action.tool, tools.kind(action.tool), action.arguments) if action else Use("action")
