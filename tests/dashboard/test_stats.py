"""The figures and the files behind the dashboard, and who may have them."""

import base64
import gc
import json
import re
import tracemalloc

import pytest
from aiohttp import web

from tests.support.conversations import Conversation, source
from tests.support.provider import OVERFLOWS, error
from tests.support.proxy import Client, new_session
from turnfold.dashboard import stats
from turnfold.dashboard.comparison import FinishedRequest
from turnfold.dashboard.conversation import MAX_FOLD_BYTES
from turnfold.dashboard.routes import FILES, STATIC
from turnfold.dashboard.stats import DashboardStats
from turnfold.reports.billed import BilledTokens
from turnfold.reports.report import Fallback, Report, Size
from turnfold.server.runner import serving
from turnfold.settings.loading import load
from turnfold.transcript import Action

OWN_PATHS = ["/turnfold/", "/turnfold/data.json", "/turnfold/main.js", "/metrics"]
FROM_AFAR = {"X-Forwarded-For": "203.0.113.7"}


async def get(proxy, path, method="GET", **options):
    response = await proxy.session.request(method, proxy.origin + path, **options)
    await response.read()
    return response


async def figures(proxy, **query):
    return await (await get(proxy, "/turnfold/data.json", params=query)).json()


async def test_the_figures_are_those_of_the_reports_and_of_the_providers_usage(start_proxy, provider, dialect):
    proxy = await start_proxy(budget=3000)
    provider.usage = lambda tokens: billed.append(tokens) or tokens
    billed = []
    await proxy.play(Conversation().reads(12), dialect)

    page, reports = await figures(proxy), proxy.reports

    cached = [0 if report.fold == "new" else last for report, last in zip(reports, [0, *billed], strict=False)]
    assert page["selected"]["points"] == [
        [report.round, report.before.total, report.after.total, 3000, report.fold == "new", tokens, hit]
        for report, tokens, hit in zip(reports, billed, cached, strict=True)
    ]
    assert [(card["round"], card["before"], card["after"]) for card in page["selected"]["folds"]] == [
        (report.round, report.before.total, report.after.total) for report in reversed(proxy.new_folds)
    ]
    (conversation,) = page["conversations"]
    assert len(proxy.new_folds) > 1
    assert conversation["id"] == proxy.report.conversation
    assert conversation["latest"]["window"] == proxy.report.to_dict()["window"]
    assert page["totals"]["counts"] == conversation["counts"]
    assert conversation["counts"] == {
        "requests": 13,
        "failed": 0,
        "abandoned": 0,
        "over_budget": 0,
        "received_over_budget": sum(report.before.total > 3000 for report in reports),
        "folds": len(proxy.new_folds),
        "received": sum(report.before.total for report in reports),
        "sent": sum(report.after.total for report in reports),
        "direct": sum(report.before.total for report in reports),
        "with_usage": 13,
        "billed": sum(billed),
        "cached": sum(cached),
    }


async def test_a_working_budget_is_charted_in_place_of_a_limit_far_above_it(start_proxy):
    proxy = await start_proxy(context_window=1_000_000, working_budget=4000, strategy="auto", calibrate=False)
    await proxy.play(Conversation().reads(12))

    latest = (await figures(proxy))["conversations"][0]["latest"]

    assert latest["budget"] == proxy.report.window.head + proxy.report.window.offer + 4000
    assert (latest["budget_source"], latest["fits"], latest["own_threshold"]) == (None, True, 900_000)


@pytest.mark.parametrize(
    ("settings", "threshold"),
    [
        ({"budget": 3000}, None),
        ({"context_window": 100_000}, 90_000),
        ({"context_window": 100_000, "agent_threshold": 0.5}, 50_000),
        ({"context_window": 100_000, "agent_threshold": 95_000}, 95_000),
        ({"context_window": 100_000, "agent_threshold": 244_800}, 90_000),
        ({"agent_threshold": 0.5}, 100_000),
    ],
)
async def test_savings_are_measured_against_the_agents_threshold_or_else_the_window(start_proxy, settings, threshold):
    proxy = await start_proxy(**settings)
    await proxy.play(Conversation().reads(1))

    assert (await figures(proxy))["conversations"][0]["latest"]["own_threshold"] == threshold


async def test_a_conversation_is_found_by_its_id_or_the_start_of_it_and_no_other_stands_in(start_proxy):
    proxy = await start_proxy()
    for task in ("one", "two"):
        await proxy.send(Conversation(task).request())
    older, newer = (report.conversation for report in proxy.reports)

    shown = [(await figures(proxy, conversation=asked))["selected"] for asked in ("", older, older[:8], "gone")]

    assert [selected and selected["id"] for selected in shown] == [newer, older, older, None]


async def test_a_fold_from_before_a_restart_is_listed_once(start_proxy, tmp_path):
    request = Conversation().reads(12).request()
    first = await start_proxy(budget=3000, state={"dir": tmp_path / "kept"})
    await first.send(request)
    await first.stop()
    second = await start_proxy(budget=3000, state={"dir": tmp_path / "kept"})
    for _ in range(2):
        await second.send(request)

    assert [card["made_here"] for card in (await figures(second))["selected"]["folds"]] == [False]


async def test_an_earlier_fold_is_not_blamed_for_a_later_request_that_is_over_budget(start_proxy, tmp_path):
    settings = {"budget": 3000, "strategy": "structural", "calibrate": False, "state": {"dir": tmp_path / "kept"}}
    first, requests = await start_proxy(**settings), Conversation().reads(22).requests()
    for request in requests:
        await first.send(request)
    await first.stop()
    over = next(report for report in first.reports if report.fold == "reused" and not report.fits)
    fold = next(report for report in first.new_folds if report.fold_point == over.fold_point)
    second = await start_proxy(**settings)

    await second.send(requests[over.round - 1])

    (card,) = (await figures(second))["selected"]["folds"]
    assert (fold.fits, second.report.fits) == (True, False)
    assert (card["round"], card["fits"], card["notes"]) == (fold.round, True, [])


async def test_a_refusal_inside_a_stream_counts_as_a_failure(start_proxy, provider):
    failure = {"error": {"code": "context_length_exceeded", "message": OVERFLOWS["responses"]}}
    events = f"data: {json.dumps({'type': 'response.failed', 'response': failure})}\n\n"
    provider.handler = lambda request, seen: web.Response(text=events, content_type="text/event-stream")
    proxy = await start_proxy()

    response = await proxy.send(Conversation(stream=True).request("responses"), "responses")

    assert (response.status, (await figures(proxy))["totals"]["counts"]["failed"]) == (200, 1)


async def test_a_fold_that_a_count_has_made_is_reported_with_the_real_request(start_proxy):
    proxy, request = await start_proxy(budget=3000, strategy="summarize"), Conversation().reads(12).request("messages")

    await proxy.send(request, "messages", path="/v1/messages/count_tokens")
    await proxy.send(request, "messages")

    assert [(report.fold, report.summariser.calls > 0) for report in proxy.reports] == [("new", True)]


async def test_failed_and_unread_requests_are_counted(start_proxy, provider):
    proxy = await start_proxy()
    provider.handler = lambda request, seen: error("slow down", 429)
    await proxy.send(Conversation().request())
    await proxy.send(b"no JSON")

    page = await figures(proxy)

    assert (page["totals"]["counts"]["requests"], page["totals"]["counts"]["failed"]) == (1, 1)
    assert [page["totals"]["counts"][name] for name in ("received", "sent", "direct")] == [0, 0, 0]
    assert [(each["reason"], each["requests"], each["failed"]) for each in page["skipped"]] == [
        (proxy.report.skipped, 1, 1)
    ]


@pytest.mark.parametrize(("tokens", "cached"), [(10**30, 0), (100, -5)])
async def test_usage_that_cannot_be_true_counts_as_none(start_proxy, provider, tokens, cached):
    proxy = await start_proxy()
    usage = {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": cached}}
    provider.handler = lambda request, seen: web.json_response({"usage": usage})
    await proxy.send(Conversation(model="gpt-4o").request())

    assert (await figures(proxy))["totals"]["money"]["absent"] == "no_usage"


async def test_a_fault_in_an_observer_does_not_fail_the_request(provider, caplog):
    async with (
        serving(load(upstream=provider.url, port=0), [lambda outcome: 1 / 0]) as origin,
        new_session() as session,
    ):
        response = await Client(origin, session).send(Conversation().request())

    assert response.status == 200
    assert "recording a reply failed" in caplog.messages


async def test_the_conversation_that_was_idle_longest_is_forgotten_even_while_it_is_looked_at(start_proxy):
    proxy = await start_proxy()
    for number in [*range(stats.MAX_CONVERSATIONS), 0]:
        await proxy.send(Conversation(f"task {number}").request())
    await figures(proxy, conversation=proxy.reports[1].conversation)
    await proxy.send(Conversation("one more").request())

    listed = [conversation["id"] for conversation in (await figures(proxy))["conversations"]]

    assert listed == [report.conversation for report in reversed(proxy.reports[2:])]


@pytest.mark.parametrize("strategy", ["auto", "structural", "summarize"])
async def test_no_key_and_no_text_of_a_request_is_shown(start_proxy, strategy):
    proxy = await start_proxy(budget=3000, strategy=strategy, access={"admin_token": "canary-admin"})
    conversation = Conversation(task="canary task", rules="canary rules")
    for number in range(5):
        conversation.read(f"canary/{number % 2}.py", say=f"See canary/{number % 2}.py")
        conversation.run(f"canary{number} --token canary", source(f"canary{number}"))
    await proxy.play(conversation.turn("canary words"), key="sk-canary", path="/v1/chat/completions?key=canary")
    await proxy.send(b'{"messages": "canary"}')

    assert proxy.new_folds
    for path in OWN_PATHS:
        assert "canary" not in await (await get(proxy, path)).text()


async def test_a_model_name_that_is_no_valid_text_breaks_nothing(start_proxy):
    proxy = await start_proxy()
    await proxy.send(Conversation(model="a\ud83d\n" + "b" * 9000).request())

    assert (await figures(proxy))["conversations"][0]["model"].startswith("a\ufffd\ufffdbbb")


async def test_the_page_and_all_its_files_come_from_the_proxy_under_a_strict_policy(start_proxy):
    proxy = await start_proxy()

    page = await get(proxy, "/turnfold")

    assert page.url.path == "/turnfold/"
    sources = {source for rule in page.headers["Content-Security-Policy"].split("; ") for source in rule.split()[1:]}
    assert sources == {"'none'", "'self'", "'script'"}
    named = set(re.findall(r'(?:src|href)="([^"]*)"', await page.text()))
    assert {"index.html", *named} == set(FILES) == {file.name for file in STATIC.iterdir()}
    for name, content_type in FILES.items():
        file = await get(proxy, f"/turnfold/{name}")
        assert (file.status, file.content_type) == (200, content_type)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/turnfold/v1/chat/completions", 405),
        ("POST", "/metrics", 405),
        ("DELETE", "/turnfold/", 405),
        ("OPTIONS", "/turnfold", 405),
        ("GET", "/metrics/", 404),
        ("GET", "/metrics/more", 404),
        ("GET", "/turnfold/missing%0Apage", 404),
        ("GET", "/turnfold/..%2Fapp.py", 404),
        ("GET", "/favicon.ico", 404),
        ("HEAD", "/turnfold/", 200),
    ],
)
async def test_nothing_under_the_proxys_own_paths_goes_upstream(start_proxy, provider, method, path, status):
    proxy = await start_proxy()

    assert (await get(proxy, path, method)).status == status
    assert provider.seen == []


@pytest.mark.parametrize("path", OWN_PATHS)
async def test_from_afar_it_takes_the_admin_token_which_a_browser_is_asked_for(start_proxy, path):
    proxy = await start_proxy(access={"admin_token": "sesame"})
    offers = ["Bearer wrong", "Bearer sesame", "Basic " + base64.b64encode(b"anyone:sesame").decode()]

    bare = await get(proxy, path, headers=FROM_AFAR)
    others = [await get(proxy, path, headers={**FROM_AFAR, "Authorization": offer}) for offer in offers]

    assert (bare.status, bare.headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
    assert [response.status for response in others] == [401, 200, 200]


@pytest.mark.parametrize("headers", [FROM_AFAR, {"Origin": "https://site.example"}, {"Host": "site.example"}])
async def test_strangers_and_web_pages_are_refused_by_default(start_proxy, headers):
    proxy = await start_proxy()

    assert [(await get(proxy, path, headers=headers)).status for path in OWN_PATHS] == [403] * len(OWN_PATHS)


async def test_the_password_that_a_browser_repeats_after_metrics_goes_to_no_upstream(start_proxy, provider):
    proxy = await start_proxy(access={"admin_token": "sesame"})

    await get(proxy, "/", headers={"Authorization": "Basic " + base64.b64encode(b"anyone:sesame").decode()})

    assert [seen.headers.get("Authorization") for seen in provider.seen] == [None]


def wordy_fold(conversation, number):
    """As large as a strategy and a caller can make a report."""
    long = f"{number} " + "\U0001f600" * 2000
    report = Report(
        conversation=f"{conversation}",
        dialect="chat",
        model=f"model {number}",
        strategy="auto",
        fold="new",
        fold_point=number,
        before=Size(total=2000),
        after=Size(total=1000),
        actions=[Action(n, f"{n}{long}", f"{n}{long}", long, 9, 1) for n in range(20)],
        stats={"auto": {f"{n}{long}": n for n in range(20)}},
        fallbacks=[Fallback("own", long)] * 20,
    )
    return FinishedRequest(report, 0, None, BilledTokens(1000), True)


def test_memory_levels_off_however_much_passes(monkeypatch):
    for name in ("stats.MAX_CONVERSATIONS", "conversation.MAX_POINTS", "stats.MAX_MODELS", "stats.MAX_REASONS"):
        monkeypatch.setattr(f"turnfold.dashboard.{name}", 4)
    kept, sizes = DashboardStats(), []
    tracemalloc.start()
    for numbers in (range(1000, 1030), range(1030, 1150)):
        for number in numbers:
            kept.record(wordy_fold("long", number))
            kept.record(wordy_fold(number, number))
            kept.record(
                FinishedRequest(
                    Report(dialect="chat", model="", strategy="", skipped=f"{number}" * 99), 0, None, None, False
                )
            )
        gc.collect(1)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert sizes[1] < sizes[0] + 10_000 < 5 * MAX_FOLD_BYTES
    assert sum(totals.counts.requests for totals in kept.models.values()) == 300
