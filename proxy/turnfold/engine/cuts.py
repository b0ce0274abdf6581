"""Cuts the middle out of a text, and says so in its place."""

from itertools import islice

from turnfold.engine import output
from turnfold.tokens import Counter
from turnfold.transcript import Part

START_SHARE = 0.6
NEAR = 0.8
ERROR_SHARE = 0.25
ERROR_LINES = 20
LEAST_TOKENS = 50
"""What the statement of the gap takes alone, at most."""

ASK_FOR_LESS = "Ask for less at a time, such as a line range or a filter, to see them"


def ends(text: str, chars: int) -> tuple[str, str]:
    """The start and the end of a text, `chars` in all, on a line break or a blank where one is near."""
    start, end = text[: int(chars * START_SHARE)], text[len(text) - int(chars * (1 - START_SHARE)) :]
    stops = (start.rfind(mark, int(NEAR * len(start))) for mark in "\n ")
    starts = (end.find(mark, 0, int((1 - NEAR) * len(end))) for mark in "\n ")
    return start[: next((at for at in stops if at > 0), None)], end[next((at + 1 for at in starts if at >= 0), 0) :]


def without_middle(text: str, chars: int, hint: str, *, errors: bool = False) -> str:
    start, end = ends(text, chars)
    failures = _failures(text[len(start) : len(text) - len(end)], int(chars * ERROR_SHARE)) if errors else ""
    gap = f"[turnfold cut {len(text) - len(start) - len(end):,} characters here to fit the context. {hint}.]"
    if failures:
        gap += f"\n[Errors among them:]\n{failures}\n[End of the cut.]"
    return f"{start}\n{gap}\n{end}"


def fitted(part: Part, tokens: int, count: Counter, hint: str = ASK_FOR_LESS, *, errors: bool = True) -> str:
    """The start, the errors and the end of a text, within `tokens` or as near to that as a cut can get."""
    chars = min(len(part.text) - 1, len(part.text) * tokens // max(part.tokens, 1))
    while True:
        text = without_middle(part.text, chars, hint, errors=errors)
        size = count(text)
        if size <= tokens or not chars:
            return text
        chars = int(chars * tokens / size * 0.97)


def _failures(middle: str, chars: int) -> str:
    if "\n" not in middle:
        middle = middle.replace("\\n", "\n")
    kept: list[str] = []
    for line in dict.fromkeys(islice(output.failing_lines(middle), 10 * ERROR_LINES)):
        chars -= len(line)
        if chars < 0 or len(kept) == ERROR_LINES:
            break
        kept.append(line)
    return "\n".join(kept)
