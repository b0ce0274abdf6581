"""Joins each result to the call that it answers."""

from collections import defaultdict, deque

from msgspec import Struct

from turnfold.engine import output
from turnfold.engine.tools import Use, in_folder, use_of
from turnfold.engine.vocabulary import Vocabulary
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
        if self.use.kind == "read":
            # A file may begin with any word, and name any exit code.
            return output.refused(self.result) or bool(self.use.command and output.exit_code(self.result))
        is_change = self.use.kind in ("edit", "write") and not self.use.command
        return output.failed(self.result) or (is_change and output.sounds_like_trouble(self.result))

    def action(self, pass_name: str, text: str) -> Action:
        return Action(self.index, pass_name, self.use.tool[:100], self.use.subject, len(self.result.text), len(text))


@remembered
def steps_of(history: Transcript, tools: Vocabulary) -> list[Step]:
    """In order of time. Ids repeat in some clients, so a result belongs to the nearest turn with its id."""
    steps = []
    waiting: dict[str, deque[Part]] = defaultdict(deque)
    starts = set(history.starts)
    turn, folder = 0, ""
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
                if use.command and (folder := use.command.entered or folder):
                    use = in_folder(use, folder)
                steps.append(Step(use, part, (index, position), turn))
    return steps
