"""The retry for signed thinking that a fold has made stale: the provider is asked to drop it."""

from multidict import CIMultiDict

from turnfold.dialects import MESSAGES, Dialect
from turnfold.dialects.messages import BINDING_BETA, drop_stale_thinking
from turnfold.pipeline.lessons import Knowledge

BETAS = "anthropic-beta"


def can_be_dropped(dialect: Dialect, body: bytes, known: Knowledge | None) -> bool:
    """Only where a fold may be the cause. A request of which nothing is `known` may follow a folded one."""
    follows_fold = known is None or known.conversation.folded
    return dialect is MESSAGES and follows_fold and drop_stale_thinking(body) is not None


def allow_dropping(body: bytes, headers: CIMultiDict[str]) -> bytes:
    """The body with the switch set. `headers` get the beta without which the switch is refused."""
    lenient = drop_stale_thinking(body)
    betas = headers.getall(BETAS, [])
    if lenient and BINDING_BETA not in ",".join(betas):
        headers[BETAS] = ",".join([*betas, BINDING_BETA])
    return lenient or body
