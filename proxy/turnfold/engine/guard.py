"""The checks that every fold passes before it goes upstream, whichever strategy made it."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from turnfold.engine.strategy import Fold
from turnfold.engine.voices import output_places
from turnfold.errors import BrokenFold
from turnfold.transcript import Edits, Message, Transcript


class Pairing(Struct, frozen=True):
    """How a history's calls and results pair. Some providers accept flaws, so a fold only must not add any."""

    ok: bool
    checked: int
    unanswered: list[str]
    orphans: int


def pairing(history: Transcript) -> Pairing:
    checked = orphans = 0
    unanswered: list[str] = []
    for indices in history.rounds:
        waiting: Counter[str] = Counter()
        for message in history.messages[indices.start : indices.stop]:
            for part in message.parts:
                if part.kind == "call":
                    checked += 1
                    waiting[part.call_id] += 1
                elif part.kind == "result" and waiting[part.call_id]:
                    waiting[part.call_id] -= 1
                elif part.kind == "result":
                    orphans += 1
        unanswered += [call_id[:100] for call_id in waiting.elements()]
    return Pairing(not unanswered, checked, unanswered, orphans)


def fingerprint(messages: Sequence[Message]) -> list[tuple[object, ...]]:
    """A history without its text: the roles, the calls with their exact arguments, and the results' ids."""
    return [
        (
            message.role,
            *(
                (part.call_id, part.name, part.text if part.kind == "call" else None)
                for part in message.parts
                if part.kind in ("call", "result")
            ),
        )
        for message in messages
    ]


def check_proposal(history: Transcript, fold: Fold, *, replaces_task: bool) -> None:
    """Refuse what no strategy may ask for."""
    if not isinstance(fold, Fold) or not isinstance(fold.ledger, str):
        raise BrokenFold("it did not return a Fold")
    if not set(fold.remove) <= set(history.rounds):
        raise BrokenFold("it removes something other than whole rounds")
    for place, text in fold.texts.items():
        if not isinstance(text, str) or not text.strip():
            raise BrokenFold("it leaves a part without text")
        message = history.messages[place[0]]
        if message.role in ("assistant", "system") or not history[place].paths or min(place) < 0:
            raise BrokenFold("it rewrites something other than a result or a user turn")
        if place[0] < history.head_end and not replaces_task:
            raise BrokenFold("it rewrites the head")


def check_result(before: Transcript, after: Transcript, edits: Edits) -> None:
    """Compare what the dialect wrote with what the edits were meant to do."""
    kept = [message for index, message in enumerate(before.messages) if index not in edits.removed]
    written = list(after.messages)
    if edits.ledger and before.task is None:
        del written[before.head_end]
    if fingerprint(written) != fingerprint(kept):
        raise BrokenFold("it changes the shape of the history")
    was, now = pairing(before), pairing(after)
    if len(now.unanswered) > len(was.unanswered) or now.orphans > was.orphans:
        raise BrokenFold("it parts a call from its result")
    for place, part in before.parts(before.rounds[-1]):
        typed = part.kind == "text" and before.messages[place[0]].role == "user" and place not in output_places(before)
        if typed and not any(part.text in message.text for message in reversed(written)):
            raise BrokenFold("it loses the person's newest message")
