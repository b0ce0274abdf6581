"""Recognizes agents by their calls, since a history may come without its system prompt and its offer."""

import re

from turnfold.agents.calls.arguments import arguments_of
from turnfold.agents.patterns import Patterns, patterns_for
from turnfold.agents.profiles import PROFILES
from turnfold.agents.profiles.base import Profile
from turnfold.transcript import Part, Transcript, memoized

_TEXT_SIGNATURES = {profile: re.compile(profile.signature_text) for profile in PROFILES if profile.signature_text}
_SHORTENING_OPENINGS = tuple(filter(None, [profile.shortens_results_after for profile in PROFILES]))
_BY_TOOL = {
    tool: [profile for profile in PROFILES if tool in profile.signature_calls]
    for signer in PROFILES
    for tool in signer.signature_calls
}


@memoized
def patterns_by_message(history: Transcript) -> list[Patterns]:
    """For each message, the wordings of every agent whose signature has appeared up to it."""
    recognized: frozenset[Profile] = frozenset()
    patterns = patterns_for(recognized)
    by_message = []
    makes_calls = False
    for message in history.messages:
        for part in message.parts if message.role == "assistant" else ():
            makes_calls = makes_calls or part.kind == "call"
            # An agent that makes calls only talks about actions in its text.
            may_sign = (part.kind == "call" and part.name in _BY_TOOL) if makes_calls else part.kind == "text"
            if may_sign and not (signed := _signed_by(part)) <= recognized:
                recognized |= signed
                patterns = patterns_for(recognized)
        by_message.append(patterns)
    return by_message


def shortens_results(history: Transcript) -> bool:
    """Whether the client shortens old results in place as it goes."""
    parts = history.messages[0].parts if history.messages else ()
    return bool(parts) and parts[0].text.startswith(_SHORTENING_OPENINGS)


@memoized
def patterns_after(part: Part) -> Patterns:
    """The wordings that apply after an assistant's text, going by that text alone."""
    return patterns_for(_signed_by(part))


@memoized
def _signed_by(part: Part) -> frozenset[Profile]:
    if part.kind == "text":
        return frozenset(profile for profile, signature in _TEXT_SIGNATURES.items() if signature.search(part.text))
    return frozenset(profile for profile in _BY_TOOL[part.name] if _is_signature_call(part, profile))


def _is_signature_call(call: Part, profile: Profile) -> bool:
    argument = profile.signature_calls[call.name]
    return not argument or argument in (arguments_of(call) or ())
