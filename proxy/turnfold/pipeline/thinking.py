"""The retry for signed thinking that a fold has made stale: the provider is asked to drop it."""

from multidict import CIMultiDict

from turnfold.dialects import MESSAGES, Dialect
from turnfold.dialects.messages import BINDING_BETA, drop_stale_thinking

BETAS = "anthropic-beta"


def can_be_dropped(dialect: Dialect, body: bytes) -> bool:
    """Also where no fold is known, since a new token or a lost store hides the ones that were made."""
    return dialect is MESSAGES and drop_stale_thinking(body) is not None


def allow_dropping(body: bytes, headers: CIMultiDict[str]) -> bytes:
    """The body with the switch set. `headers` get the beta without which the switch is refused."""
    lenient = drop_stale_thinking(body)
    betas = headers.getall(BETAS, [])
    if lenient and BINDING_BETA not in ",".join(betas):
        headers[BETAS] = ",".join([*betas, BINDING_BETA])
    return lenient or body
