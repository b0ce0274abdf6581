"""Code and output that the model is likely to use next: blocks of whole lines, and an index of names.

`sources` lists the texts that may be quoted, `blocks` splits them, `names` finds what they spell, `ranking` orders the
pieces, and `quotes` takes the best until the room is used.
"""

from collections.abc import Sequence

from turnfold.agents.tool_steps import ToolStep
from turnfold.engine.ledger import markup
from turnfold.engine.ledger.excerpts.quotes import Quotes
from turnfold.engine.ledger.excerpts.ranking import Ranking
from turnfold.engine.ledger.excerpts.sources import sources_of
from turnfold.engine.ledger.later_changes import LaterChanges
from turnfold.tokens import TokenCounter
from turnfold.transcript import Transcript

ABOUT = "as last seen, under their source. Lines that edits removed are left out. Read a file again for the rest"
MAX_STEPS = 400
"""Only this many of the newest steps are searched."""
NAMES_SHARE = 0.25


def excerpts(
    history: Transcript,
    steps: Sequence[ToolStep],
    changes: LaterChanges,
    end: int,
    told: str,
    room: int,
    count: TokenCounter,
) -> str:
    """Return excerpts from the steps before `end`, in at most `room` tokens. `told` is the rest of the ledger."""
    inside = room - count(markup.quoted("output", "", ABOUT)) - 1
    if inside <= 0 or not steps:
        return ""
    steps = steps[-MAX_STEPS:]
    sources = list(sources_of(steps, changes))
    ranking = Ranking(history, steps, [source for source in sources if source.step.index < end], inside)

    kept_texts = (part.text for _, part in history.parts(range(end, len(history))))
    kept_sources = (source for source in sources if source.step.index >= end)
    quotes = Quotes(changes, "\n".join([told, *kept_texts]), kept_sources, count)
    blocks = ranking.blocks()
    quotes.add_blocks(blocks, int((1 - NAMES_SHARE) * inside))
    quotes.add_names(ranking.names(quotes.seen_names), inside)
    quotes.add_blocks(blocks, inside)
    while body := quotes.text():
        text = markup.quoted("output", body, ABOUT)
        if (excess := count(text) + 1 - room) <= 0:
            return text
        quotes.drop(excess)
    return ""
