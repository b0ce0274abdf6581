"""Joins each result to the call that it answers."""

from collections import defaultdict, deque

from msgspec import Struct

from turnfold.engine import output
from turnfold.engine.tools import Use, Vocabulary, use_of
from turnfold.transcript import Action, Part, Place, Transcript, remembered


class Step(Struct, frozen=True):
    use: Use
    result: Part
    place: Place
    """Where the result stands."""
    turn: int = 0
    """The number of the assistant turn that made the call, from 1."""

    @property
    def index(self) -> int:
        return self.place[0]

    @property
    def failed(self) -> bool:
        """An exit code in a file that was read is only text."""
        is_file = self.use.kind == "read" and not self.use.command
        return output.refused(self.result) if is_file else output.failed(self.result)

    def action(self, pass_name: str, text: str) -> Action:
        return Action(self.index, pass_name, self.use.tool[:100], self.use.subject, len(self.result.text), len(text))


@remembered
def steps_of(history: Transcript, tools: Vocabulary) -> list[Step]:
    """In order of time. Ids repeat in some clients, so a result belongs to the nearest turn with its id."""
    steps = []
    waiting: dict[str, deque[Part]] = defaultdict(deque)
    starts = set(history.starts)
    turn = 0
    asked_in: dict[str, int] = {}
    for index, message in enumerate(history.messages):
        turn += index in starts
        for position, part in enumerate(message.parts):
            if part.kind == "call":
                if asked_in.get(part.call_id, turn) != turn:
                    waiting[part.call_id].clear()
                asked_in[part.call_id] = turn
                waiting[part.call_id].append(part)
            elif part.kind == "result":
                calls = waiting[part.call_id]
                use = use_of(calls.popleft(), tools) if calls else Use("tool")
                steps.append(Step(use, part, (index, position), turn))
    return steps
