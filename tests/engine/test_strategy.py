"""Custom strategies, from the documented example to each way of failing."""

import json
import re
import sys
import threading
import tomllib
import types
from pathlib import Path

import pytest
import yaml

import turnfold
from tests.engine.harness import read_request, size
from tests.support.conversations import Conversation, source, text_of
from tests.support.strictness import request_error
from turnfold import Fold, Strategy
from turnfold.engine import guard
from turnfold.engine.strategies import BUILT_IN
from turnfold.errors import BrokenFold
from turnfold.transcript import Edits

DOCS = Path(__file__).parents[2] / "docs"
NAME = "own_strategy:Own"
CONVERSATION = Conversation().reads(10).turn("Now the tests, please.")
TIGHT = size(CONVERSATION) - 1


def documented(language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / "custom-strategies.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Puts on the path what an installer would make of the documented files."""
    project = tomllib.loads(documented("toml"))["project"]
    [(group, points)] = project["entry-points"].items()
    info = tmp_path / f"keep_failures-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items()))
    (tmp_path / "keep_failures.py").write_text(documented("python"))
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def own(monkeypatch):
    """Makes a strategy of a function, importable as NAME."""

    def install(fold, **members):
        kind = type("Own", (Strategy,), {"fold": lambda self, history, context: fold(history, context), **members})
        monkeypatch.setitem(sys.modules, "own_strategy", types.SimpleNamespace(Own=kind))
        return NAME

    return install


def newest_only(history, context):
    return Fold(history.rounds[:-1])


def compact(name, **settings):
    return turnfold.compact(CONVERSATION.request(), **{"strategy": name, "budget": TIGHT, **settings})


@pytest.mark.usefixtures("example")
async def test_documented_example_runs_by_its_entry_point(start_proxy, provider, dialect):
    conversation = Conversation().run("pytest", "FAILED test_old").run("pytest", "FAILED test_new").reads(14)
    settings = yaml.safe_load(documented("yaml"))["defaults"] | {"budget": 3000}
    proxy = await start_proxy(calibrate=False, **settings)

    await proxy.play(conversation, dialect)

    assert re.findall(r"FAILED \w+", text_of(provider.last)) == ["FAILED test_new"]
    assert "Older rounds were removed" in text_of(provider.last)
    assert all(report.fits and not report.fallbacks for report in proxy.reports)
    assert proxy.report.stats == {"keep-failures": {"failures_kept": 1}}
    assert turnfold.compact(conversation.request(dialect), dialect=dialect, **settings)[0] == provider.last


@pytest.mark.usefixtures("example")
def test_documented_example_runs_by_its_import_path():
    _, report = compact(documented("sh").split()[-1])

    assert report["stats"] == {"keep_failures:KeepFailures": {"failures_kept": 0}}


@pytest.mark.usefixtures("example")
@pytest.mark.parametrize(("options", "named"), [({"failures": -1}, "options.failures"), ({"failurs": 1}, "failurs")])
def test_options_are_checked_by_the_strategy_s_own_model(options, named):
    with pytest.raises(turnfold.ConfigError, match=named):
        compact("keep-failures", options=options)


@pytest.mark.parametrize("name", ["trim", "structural"])
def test_built_in_strategy_gives_the_same_by_its_import_path(name):
    kind = BUILT_IN[name]

    sent, report = compact(f"{kind.__module__}:{kind.__name__}")

    assert sent == compact(name)[0] != CONVERSATION.request()
    assert not report["fallbacks"]


@pytest.mark.parametrize("name", ["trim", "structural"])
def test_every_option_and_stat_is_documented(name):
    keys = [*BUILT_IN[name].Options.model_fields, *compact(name)[1]["stats"][name]]

    assert [key for key in keys if f"`{key}" not in (DOCS / "strategies.md").read_text()] == []


def test_context_tells_the_model_the_sizes_and_the_round(own):
    def fold(history, context):
        told = [context.model, context.budget, context.target, context.round, context.count("Hello, world.")]
        return Fold(history.rounds[:-1], stats={"told": told})

    _, report = compact(own(fold), compact_to=2000)

    assert report["stats"] == {NAME: {"told": ["m", TIGHT, 2000, 12, 4]}}


def test_strategy_cannot_change_the_request_behind_the_guard(own):
    def fold(history, context):
        history.rounds.pop()
        history.messages.clear()

    sent, report = compact(own(fold))

    assert sent == compact("auto")[0]
    assert report["fallbacks"][0]["reason"] == "AttributeError"


BREACHES = {
    "nothing": (lambda h: None, "it did not return a Fold"),
    "generator": (lambda h: Fold(iter(h.rounds)), "`remove` takes a list, `texts` a dict and `ledger` a string"),
    "result alone": (lambda h: Fold([range(3, 4)]), "it removes something other than whole rounds"),
    "head removed": (lambda h: Fold([range(2)]), "it removes something other than whole rounds"),
    "task": (lambda h: Fold(texts={(1, 0): "x"}), "it rewrites the head"),
    "system": (lambda h: Fold(texts={(0, 0): "x"}), "it rewrites something other than a result or a user turn"),
    "call": (lambda h: Fold(texts={(2, 0): "{}"}), "it rewrites something other than a result or a user turn"),
    "answer": (lambda h: Fold(texts={(22, 0): "x"}), "it rewrites something other than a result or a user turn"),
    "no place": (lambda h: Fold(texts={(99, 0): "x"}), "it rewrites something other than a result or a user turn"),
    "negative": (lambda h: Fold(texts={(-23, 0): "x"}), "it rewrites something other than a result or a user turn"),
    "blank": (lambda h: Fold(texts={(3, 0): " "}), "it leaves a part without text"),
    "words cut": (lambda h: Fold(texts={(23, 0): "Now"}), "it loses the person's newest message"),
    "words removed": (lambda h: Fold(h.rounds), "it loses the person's newest message"),
    "grows": (lambda h: Fold(h.rounds[:1], ledger=source("more", 99)), "it does not shrink the history"),
    "idle": (lambda h: Fold(), "it leaves the request over its budget"),
    "stats": (lambda h: Fold(stats={"a": object()}), "its stats, passes, actions or warnings do not fit a report"),
    "passes": (lambda h: Fold(passes=["a"]), "its stats, passes, actions or warnings do not fit a report"),
    "warnings": (lambda h: Fold(warnings="a"), "its stats, passes, actions or warnings do not fit a report"),
}


@pytest.mark.parametrize(("breach", "reason"), BREACHES.values(), ids=BREACHES)
def test_fold_that_breaks_the_guard_gives_way_to_auto(own, breach, reason):
    sent, report = compact(own(lambda history, context: breach(history)))

    assert list(report["fallbacks"]) == [{"strategy": NAME, "reason": f"the guard refused it: {reason}"}]
    assert (report["strategy"], report["refused"], report["fits"]) == ("auto", True, True)
    assert request_error("chat", sent) is None
    assert sent["messages"][-1] == CONVERSATION.messages[-1]


def test_the_library_follows_a_strategy_that_is_redefined(own):
    _, broken = compact(own(lambda history, context: None))
    _, raising = compact(own(lambda history, context: 1 / 0))

    assert "did not return a Fold" in broken["fallbacks"][0]["reason"]
    assert raising["fallbacks"][0]["reason"] == "ZeroDivisionError"


def test_newest_message_may_move_into_the_ledger(own):
    sent, report = compact(own(lambda history, context: Fold(history.rounds, ledger=history.messages[-1].text)))

    assert not report["fallbacks"]
    assert sent["messages"][-1]["content"] == "Fix the failing test.\n\nNow the tests, please."


def test_strategy_that_only_rewrites_may_miss_the_budget(own):
    name = own(lambda history, context: Fold(texts={(3, 0): "gone"}), removes_rounds=False)

    sent, report = compact(name, budget=2000)

    assert (report["strategy"], report["fits"], sent["messages"][3]["content"]) == (name, False, "gone")


@pytest.mark.parametrize(
    ("removed", "reason"), [(set(), "changes the shape of the history"), ({3}, "parts a call from its result")]
)
def test_guard_also_checks_what_the_dialect_wrote(removed, reason):
    before = read_request(CONVERSATION)[1].history
    after = before.with_messages([*before.messages[:3], *before.messages[4:]])

    with pytest.raises(BrokenFold, match=reason):
        guard.check_result(before, after, Edits(frozenset(removed)))


@pytest.mark.parametrize("fault", [ValueError("hunter2"), SystemExit("hunter2")], ids=repr)
async def test_strategy_that_raises_gives_way_once_a_fold_and_its_text_stays_out(start_proxy, own, fault):
    rounds = []

    def fold(history, context):
        rounds.append(context.round)
        raise fault

    proxy = await start_proxy(strategy=own(fold), budget=3000, calibrate=False)

    await proxy.play(CONVERSATION)

    assert rounds == [report.round for report in proxy.new_folds]
    assert len(rounds) > 1
    assert all(report.fits for report in proxy.reports)
    report = proxy.report.to_dict()
    assert list(report["fallbacks"]) == [{"strategy": NAME, "reason": type(fault).__name__}]
    assert not report["refused"]
    assert "hunter2" not in json.dumps(report)


def test_allowance_that_raises_is_reported(own):
    _, report = compact(own(newest_only, allowance=lambda *_: 1 / 0))

    assert (report["strategy"], report["fallbacks"][0]["reason"]) == ("auto", "ZeroDivisionError")


async def test_fold_that_takes_more_than_its_allowance_still_holds_the_budget(start_proxy, own):
    name = own(lambda history, context: Fold(history.rounds[:-4]))
    proxy = await start_proxy(strategy=name, budget=3000, compact_to=0.1, calibrate=False)

    await proxy.play(Conversation().reads(15))

    assert proxy.new_folds
    assert all(report.fits and not report.fallbacks for report in proxy.reports)


async def test_strategy_that_passes_its_deadline_is_switched_off(start_proxy, own):
    calls, released = [], threading.Event()

    def fold(history, context):
        calls.append(context.round)
        released.wait()

    proxy = await start_proxy(strategy=own(fold), strategy_timeout=0.5, budget=3000, calibrate=False)
    try:
        await proxy.play(CONVERSATION)
    finally:
        released.set()

    assert len(calls) == 1 < len(proxy.new_folds)
    assert {(report.strategy, report.fallbacks[0].reason) for report in proxy.new_folds} == {
        ("auto", "it passed its deadline of 0.5 s and is switched off")
    }


@pytest.mark.parametrize(
    ("chosen", "broken", "used"),
    [
        ("auto", ["auto"], "trim"),
        ("auto", ["auto", "trim"], "structural"),
        ("auto", ["auto", "trim", "structural"], None),
        ("structural", ["structural"], None),
    ],
)
def test_each_simpler_strategy_stands_in_and_in_the_end_nothing_changes(monkeypatch, chosen, broken, used):
    expected = compact(used)[0] if used else CONVERSATION.request()
    for name in broken:
        monkeypatch.setattr(BUILT_IN[name], "fold", lambda *_: 1 / 0)

    sent, report = compact(chosen)

    assert sent == expected
    assert [fallback["strategy"] for fallback in report["fallbacks"]] == broken
