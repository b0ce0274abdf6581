"""The steps that a ledger tells of, whether an agent calls tools or writes its commands as text."""

from bisect import bisect_right

from turnfold.engine.steps import Step, steps_of
from turnfold.engine.tools import COMMAND_KEYS, Use, Vocabulary, describe_use
from turnfold.engine.voices import output_places, written_command
from turnfold.transcript import Part, Transcript, remembered


@remembered
def work_of(history: Transcript, tools: Vocabulary) -> list[Step]:
    steps = [step for step in steps_of(history, tools) if step.turn]
    for place in output_places(history):
        turn = bisect_right(history.starts, place[0])
        asked = history.messages[history.starts[turn - 1]]
        use = _written_use(asked.parts[0]) if asked.parts else Use("action")
        steps.append(Step(use, history[place], place, turn))
    return sorted(steps, key=lambda step: step.place)


@remembered
def _written_use(said: Part) -> Use:
    command = written_command(said.text)
    return describe_use("shell", "run", {"command": command}) if command else Use("action")


def is_command(use: Use) -> bool:
    """Whether the call goes through a shell, whatever it does there."""
    return use.label != use.subject and bool(use.arguments.keys() & COMMAND_KEYS)
