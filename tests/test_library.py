import copy
import json
import re
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from openai.types.chat import ChatCompletionMessage

import turnfold
from tests.support.conversations import Conversation, source
from turnfold import api
from turnfold.planner.compactor import Compactor

PAGE = Path(__file__).parents[1] / "docs" / "library.md"


def test_the_example_in_the_docs_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], {})

    assert "budget 8,000 from settings, new auto fold" in capsys.readouterr().out


async def test_it_gives_what_the_proxy_sends(start_proxy, provider, dialect):
    conversation = Conversation().reads(14)
    proxy = await start_proxy(budget=3000, calibrate=False)
    await proxy.play(conversation, dialect)

    with ThreadPoolExecutor(4) as threads:
        results = threads.map(
            lambda body: turnfold.compact(body, dialect=dialect, budget="3k"), conversation.requests(dialect)
        )

    assert [request for request, _ in results] == provider.requests
    assert len(proxy.new_folds) > 1


async def test_it_keeps_the_proxys_floor_where_the_head_nearly_fills_the_window(start_proxy, provider):
    conversation = Conversation(rules=source("rules", 900)).reads(14, lines=20)
    fixed = turnfold.compact(conversation.requests()[0], budget="1m")[1]["before"]["total"]
    window = fixed + 2000
    proxy = await start_proxy(context_window=window, calibrate=False)
    await proxy.play(conversation)

    request, report = turnfold.compact(conversation.request(), context_window=window)

    assert request == provider.last
    assert report["after"]["total"] < window < report["before"]["total"]


def test_earlier_calls_spare_work_and_change_no_result(monkeypatch):
    def results():
        for request in requests:
            body, report = turnfold.compact(request, budget="3k")
            yield body, report["fold"], report["after"], report["stats"]

    requests = list(Conversation(task="Keep going.").reads(14).requests("chat"))
    requests += [requests[-4], Conversation(task="Keep going.").reads(9).run("ls", "a.py").request()]
    with monkeypatch.context() as without_cache:
        without_cache.setattr(api, "_idle", deque(maxlen=0))
        expected = list(results())

    assert list(results()) == expected
    monkeypatch.setattr(Compactor, "fold", lambda *_: pytest.fail("a fold was made twice"))
    assert list(results()) == expected


def test_the_argument_is_left_alone_and_the_report_is_plain_json():
    given = Conversation(seed=2**80).reads(14).request()
    before = copy.deepcopy(given)

    request, report = turnfold.compact(given, budget=3000, strategy="trim", options={"keep_recent_turns": 1})

    assert given == before
    assert request == before | {
        "messages": before["messages"][:2] + before["messages"][-len(request["messages"]) + 2 :]
    }
    assert (report["fold"], report["strategy"], report["fits"]) == ("new", "trim", True)
    assert json.loads(json.dumps(report)) == report


@pytest.mark.parametrize(("model", "source"), [("gpt-4o", "catalogue"), ("no-such-model", None)])
def test_without_a_budget_the_catalogue_decides(model, source):
    given = Conversation(model=model).reads(3).request()

    request, report = turnfold.compact(given)

    assert (request, report["fold"], report["budget_source"]) == (given, "none", source)


def test_a_request_that_cannot_be_read_comes_back_with_the_reason():
    request, report = turnfold.compact({"prompt": "hello"}, budget=10)

    assert request == {"prompt": "hello"}
    assert report["lines"] == [f"sent untouched, because {report['skipped']}"]


def test_summarize_falls_back_and_says_so():
    _, report = turnfold.compact(Conversation().reads(14).request(), budget=3000, strategy="summarize")

    assert (report["strategy"], [fallback["strategy"] for fallback in report["fallbacks"]]) == ("auto", ["summarize"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budgt": 1}, "budgt: unknown key; did you mean 'budget'?"),
        ({"budget": "lots"}, "budget: expected a number of tokens"),
        ({"strategy": "trm"}, "strategy: unknown strategy 'trm'; did you mean 'trim'?"),
        ({"dialect": "response"}, "unknown dialect 'response'; did you mean 'responses'?"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(turnfold.ConfigError, match=re.escape(message)):
        turnfold.compact(Conversation().request(), **arguments)


def test_each_public_name_exists_and_no_other():
    assert [getattr(turnfold, name).__name__ for name in turnfold.__all__] == turnfold.__all__
    assert not hasattr(turnfold, "Offline")


def test_a_reply_object_of_the_sdk_counts_as_the_message_that_the_sdk_would_send():
    reply = {"role": "assistant", "content": "Done."}
    messages = Conversation().messages

    request, _ = turnfold.compact({"messages": [*messages, ChatCompletionMessage(**reply)]}, budget=3000)

    assert request == {"messages": [*messages, reply]}


def test_request_past_a_limit_comes_back_with_the_reason():
    request = {"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}] * 10_001}]}

    sent, report = turnfold.compact(request, budget=1000)

    assert (sent, report["skipped"]) == (request, "a message has more than 10,000 parts")
