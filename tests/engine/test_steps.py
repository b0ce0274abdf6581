"""A new request step needs one class and its place in `STEPS`."""

import asyncio
import threading

from tests.support.conversations import Conversation, text_of
from tests.support.strictness import tokens_of
from tests.support.summaries import breaks
from turnfold.engine import steps
from turnfold.engine.steps.base import RequestStep
from turnfold.transcript import Edits

NOTE = "Mind the gap. " * 50


class AddNote(RequestStep):
    def growth(self, history, point, end):
        return len(self._turns(history, point, end)) * (self.count(NOTE) + 2)

    def edits_after(self, history, point, fold):
        return Edits(prefixes=dict.fromkeys(self._turns(history, point, len(history)), NOTE))

    def _turns(self, history, point, end):
        return [index for index in range(point.end, end) if history.messages[index].text.startswith("Go on")]


async def test_what_a_step_adds_counts_towards_the_budget_and_stays(start_proxy, provider, monkeypatch, dialect):
    monkeypatch.setattr(steps, "STEPS", [AddNote])
    proxy, conversation = await start_proxy(budget=3000, calibrate=False), Conversation()
    for number in range(20):
        conversation.reads(1, lines=15).turn(f"Go on, {number}.")

    await proxy.play(conversation, dialect)

    assert any(NOTE in text_of(request) for request in provider.requests)
    assert max(map(tokens_of, provider.requests)) <= 3000
    assert len(breaks(provider.requests)) == len(proxy.new_folds)


async def test_growth_that_is_slow_is_not_found_on_the_event_loop(start_proxy, monkeypatch):
    threads = []

    class Slow(AddNote):
        def growth_is_slow(self, history, point):
            return True

        def growth(self, history, point, end):
            threads.append(threading.current_thread())
            return 0

    monkeypatch.setattr(steps, "STEPS", [Slow])
    proxy, conversation = await start_proxy(budget=3000, calibrate=False), Conversation().reads(20, lines=15)
    await proxy.send(conversation.request())
    threads.clear()

    await proxy.send(conversation.reads(1, lines=1).request())

    assert proxy.report.fold == "reused"
    assert [thread is threading.current_thread() for thread in threads] == [False]


async def test_no_request_waits_for_a_step_that_is_still_preparing(start_proxy, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()

    class Slow(AddNote):
        def prepare(self, history, point):
            begun.set()
            may_end.wait()

    monkeypatch.setattr(steps, "STEPS", [Slow])
    proxy = await start_proxy(budget=3000, calibrate=False)

    try:
        await proxy.play(Conversation().reads(60, lines=15))
        assert await asyncio.to_thread(begun.wait, 10)
    finally:
        may_end.set()

    assert len(proxy.new_folds) > 2
