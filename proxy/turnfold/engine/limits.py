"""Turns a budget into the room that a history has."""

from msgspec import Struct

from turnfold.engine.strategy import Strategy
from turnfold.transcript import Transcript

MINIMAL_ROUND = 200
HISTORY_FLOOR = 8_000
HIGHEST_TARGET = 0.9
UNLIMITED = 10**12


class Limits(Struct, frozen=True):
    """Tokens of history after the head, so that a fold does not depend on the size of the offer."""

    room: int
    pressure: int
    """A fold is due above this."""
    target: int
    floored: bool = False
    """The head and the offer leave no room, so `room` lies beyond the budget."""


class Sizes(Struct, frozen=True):
    """Tokens of a whole request, in the counter's own count."""

    budget: int | None
    compact_to: float
    """A share of the room if it is below 1."""
    trigger: int | None = None
    window: int | None = None
    """The most that the model is known to take."""


def limits_for(history: Transcript, sizes: Sizes, strategy: Strategy) -> Limits:
    room = (sizes.budget or UNLIMITED) - history.fixed
    spare = sum(m.tokens for m in history.messages[: history.head_end] if m.role == "user" and strategy.replaces_task)
    floored = room + spare < MINIMAL_ROUND
    if floored:
        in_window = (sizes.window or UNLIMITED) - history.fixed
        room = min(HISTORY_FLOOR, in_window) if in_window >= MINIMAL_ROUND else HISTORY_FLOOR

    pressure = room
    if sizes.trigger:
        below_trigger = sizes.trigger - 1 - history.fixed
        pressure = min(room, below_trigger if below_trigger >= MINIMAL_ROUND else HISTORY_FLOOR)

    wanted = sizes.compact_to * (pressure + spare) - spare if sizes.compact_to < 1 else sizes.compact_to - history.fixed
    target = min(max(wanted, -spare), HIGHEST_TARGET * (pressure + spare) - spare)
    return Limits(room, pressure, int(target), floored)
