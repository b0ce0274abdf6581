"""Runs a strategy at a fold point, and turns its answer into edits."""

from msgspec.structs import replace

from turnfold.engine import guard, notes
from turnfold.engine.recent import pinned_messages
from turnfold.engine.strategy import Context, Fold, Strategy
from turnfold.errors import BrokenFold
from turnfold.transcript import Edits, Transcript


def run(strategy: Strategy, prefix: Transcript, context: Context) -> tuple[Fold, Edits]:
    view = notes.with_content(prefix, context.tools)
    fold = strategy.fold(view, context)
    guard.check_proposal(view, fold, replaces_task=strategy.replaces_task)
    removed = {index for indices in fold.remove for index in indices}
    for indices in fold.remove:
        pinned = pinned_messages(view, indices)
        stays = any(view.messages[index].pin == "round" for index in pinned)
        removed.difference_update(indices if stays else pinned)
    texts = {place: text for place, text in fold.texts.items() if place[0] not in removed}
    edits = Edits(frozenset(removed), texts, fold.ledger)
    return fold, replace(edits, texts=texts | notes.restorations(prefix, edits, 0, context.tools))


def verify(prefix: Transcript, folded: Transcript, edits: Edits, context: Context) -> None:
    guard.check_result(prefix, folded, edits)
    if edits and folded.tokens >= notes.with_content(prefix, context.tools).tokens:
        raise BrokenFold("it does not shrink the history")
