"""What the proxy has learned of a model and of a conversation.

These records are part of the store's format. A field may be added with a default; none may change its meaning.
"""

from typing import Literal

from msgspec import Struct

from turnfold.budget.budget import ModelLimit
from turnfold.planner.offers import OfferBasis

Try = Literal["deeper fold", "original"]


class LearnedLimit(Struct, frozen=True):
    """A limit that an error or a truncation has shown."""

    limit: ModelLimit
    expires: float
    window: int | None
    """The window that was known at the time. A server restarted with another one voids the limit."""


class ModelRecord(Struct, frozen=True):
    """What is known of a model. Each caller has its own, so that no caller can shrink another's budget."""

    calibration: float = 1
    learned: LearnedLimit | None = None
    made_up_usage: int | None = None
    """The figure that the upstream reports whatever it is sent."""


class FailedTries(Struct, frozen=True):
    """A request that neither a deeper fold nor its original has got past the provider."""

    fold: str
    tokens: int
    was_too_large: bool = False
    """The provider blamed its bytes or its images."""
    expires: float = 0
    """Until then, no try is made for this fold."""
    interrupted: Try | None = None
    """The try on which the provider gave no verdict, as with a 429. Those before it were refused."""
    has_recovered: bool = False
    """A later request was accepted."""


class ConversationRecord(Struct, frozen=True):
    """What is known of one conversation."""

    calibration: float | None = None
    learned: LearnedLimit | None = None
    """A limit that says nothing of the caller's other conversations."""
    folded: bool = False
    room: int | None = None
    """The room of its last large request."""
    max_output: int | None = None
    drops_thinking: bool = False
    offer_basis: OfferBasis | None = None
    thinking_from: int = 0
    """The provider refuses the signed thinking of the messages before this index."""
    thinking_prefix: str | None = None
    """The key of those messages. Another run of the same task has others, whose thinking is valid."""
    accepted: int = 0
    """Roughly the largest request that the provider has accepted, in the counter's tokens."""
    refused_fold: str | None = None
    """The key of a fold in whose place the original is sent."""
    failed_tries: FailedTries | None = None
