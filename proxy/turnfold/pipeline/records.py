"""What the proxy has learned of a model and of a conversation.

These records are part of the store's format. A field may be added with a default; none may change its meaning.
"""

from msgspec import Struct

from turnfold.pipeline.budgets import Limit


class ModelRecord(Struct, frozen=True):
    """For one caller and one model, so that no caller can shrink another's budget."""

    calibration: float = 1
    limit: Limit | None = None
    limit_expires: float = 0
    window: int | None = None
    """What the upstream reported when the limit was learned. A restart with another window voids the limit."""


class ConversationRecord(Struct, frozen=True):
    calibration: float | None = None
    folded: bool = False
    room: int | None = None
    """The room of its last large request."""
    max_output: int | None = None
    drops_thinking: bool = False
