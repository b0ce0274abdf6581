"""The dashboard in headless Chromium, as an operator uses it when something is wrong."""

import asyncio

import pytest
from yarl import URL

from tests.support.conversations import Conversation, source
from tests.support.provider import OVERFLOWS, Provider, error
from tests.support.summaries import is_summary_call
from turnfold.demo import tasks
from turnfold.demo.environment import open_environment

ROW_AT = "([x, y]) => document.elementFromPoint(x, y).closest('a').hash"


def address(proxy, name=""):
    return f"{proxy.origin}/turnfold/#{name}"


async def send_tasks(proxy, numbers, dialect="chat", **fields):
    for number in numbers:
        await proxy.send(Conversation(f"Task {number}.", **fields).request(dialect), dialect)


@pytest.mark.parametrize(("dialect", "stream"), [("chat", False), ("messages", True)])
async def test_refused_conversations_are_marked_and_filtered_and_each_has_a_remedy(
    start_proxy, provider, browse, dialect, stream
):
    overflow = OVERFLOWS[dialect].format(limit=50_000, size=60_000)
    refusals = {b"Task 5.": ("canary", 401), b"Task 20.": ("canary", 429), b"Task 40.": (f"{overflow} canary", 400)}
    provider.handler = lambda _, seen: next((error(*how) for task, how in refusals.items() if task in seen.body), None)
    proxy = await start_proxy(budget=8000)
    await send_tasks(proxy, range(60), dialect, stream=stream)
    tab = await browse(address(proxy))
    assert await tab.page.locator("#rows .troubled").count() == 3

    await tab.page.get_by_role("button", name="Failed 3").click()

    expected = {
        "400 Context too long": "context_window",
        "429 Rate limit or quota": "Wait",
        "401 Key refused": "api_key",
    }
    for row, (title, remedy) in zip(await tab.rows(), expected.items(), strict=True):
        assert row.endswith(title)
        await tab.page.get_by_role("link", name=title).click()
        await tab.shows(title, "#trouble")
        assert remedy in await tab.words("#trouble")
        assert "include_usage" not in await tab.words()
    assert "canary" not in await tab.page.content()


async def test_an_unreachable_upstream_is_named_as_the_cause(start_proxy, browse):
    async with Provider().running() as stopped:
        proxy = await start_proxy(budget=8000, upstreams={"default": {"url": stopped.url}})
    await send_tasks(proxy, [1], "responses", stream=True)

    tab = await browse(address(proxy))

    assert (await tab.rows())[0].endswith("502 Upstream unreachable")
    assert "the connection was refused. Check the upstream's URL" in await tab.words("#trouble")
    assert "usage" not in await tab.words("#totals") + await tab.words("#money")


async def test_a_client_that_hangs_up_has_not_failed(start_proxy, provider, browse):
    proxy = await start_proxy(budget=8000)
    provider.handler = lambda request, seen: sending.cancel() and asyncio.Event().wait()
    sending = asyncio.create_task(send_tasks(proxy, [1], stream=True))
    await asyncio.wait([sending])

    tab = await browse(address(proxy))
    await tab.counts(1)

    assert "None failed, none stayed over budget. Clients hung up on 1." in await tab.words("#requests")
    assert (await tab.rows())[0].endswith("client hung up")


async def test_a_failure_that_has_passed_is_shown_as_past(start_proxy, provider, browse):
    proxy = await start_proxy(budget=8000)
    for handler in (lambda request, seen: error("busy", 529), None):
        provider.handler = handler
        await send_tasks(proxy, [1], "gemini")

    tab = await browse(address(proxy))

    assert (await tab.rows())[0].endswith("1 failed")
    assert (await tab.words("#trouble")).startswith("Earlier: 529 Provider's fault 1 request, last in round 1")


async def test_a_head_that_fills_the_budget_is_given_as_the_reason(start_proxy, browse):
    proxy = await start_proxy(budget=8000)
    await proxy.play(Conversation(rules=source("rules", 1400)), "messages")
    blocked_by = proxy.report.blocked_by
    await send_tasks(proxy, [1])
    tab = await browse(address(proxy), width=390)

    await tab.page.get_by_role("button", name="Over budget 1").click()
    await tab.page.locator("#rows a").click()

    await tab.shows(blocked_by, "#trouble")
    assert "None yet" not in await tab.words()
    assert await tab.page.evaluate("document.documentElement.scrollWidth") == 390


async def test_shadow_mode_says_what_went_upstream_and_what_would_have(start_proxy, browse):
    proxy = await start_proxy(budget=4000, shadow=True)
    await proxy.play(Conversation(stream=True).reads(23), "responses")
    over = sum(report.before.total > 4000 for report in proxy.reports)

    tab = await browse(address(proxy))

    totals = await tab.words("#totals")
    assert over > 10
    assert f"Folds it would make {len(proxy.new_folds)} {over} requests went upstream over budget." in totals
    assert "none would stay over budget" in totals
    assert f"would fold {len(proxy.new_folds)}× would send" in (await tab.rows())[0]


async def test_across_a_restart_the_page_goes_stale_and_its_conversation_is_gone_until_it_resumes(
    start_proxy, browse, tmp_path
):
    settings = {"budget": 6000, "state": {"dir": tmp_path / "kept"}}
    first, conversation = await start_proxy(**settings), Conversation().reads(14)
    await first.play(conversation)
    (fold,) = first.new_folds
    tab = await browse(address(first, fold.conversation[:8]), height=400)
    await tab.page.locator("#folds").scroll_into_view_if_needed()

    await first.stop()
    await tab.shows("No answer from the proxy. These figures are stale")
    assert (await tab.page.locator("#status").bounding_box())["y"] == 0 < await tab.page.evaluate("scrollY")
    assert await tab.page.locator("main").evaluate("main => getComputedStyle(main).opacity < 1")

    second = await start_proxy(**settings, listen={"port": URL(first.origin).port})
    await send_tasks(second, [1, 2])
    await tab.counts(2)
    assert "This conversation is gone" in await tab.words()
    assert not await tab.page.locator("#selected").is_visible()
    assert "stale" not in await tab.words()

    await second.send(conversation.reads(1).request())
    await tab.shows("made earlier")
    assert second.report.round > fold.round
    sizes = f"Round {fold.round} {fold.before.total:,} → {fold.after.total:,} tokens"
    assert await tab.words("summary") == f"{sizes} {fold.freed_percent:.0f}% smaller · made earlier"
    assert await tab.page.locator(".fold-mark").count() == 0


async def test_the_row_under_the_pointer_stays_until_the_pointer_leaves(start_proxy, browse):
    proxy = await start_proxy(budget=8000)
    await send_tasks(proxy, range(12))
    tab, point = await browse(address(proxy)), (150, 560)
    await tab.page.mouse.move(*point)
    pointed = await tab.page.evaluate(ROW_AT, point)

    await proxy.send(b"no JSON, which puts a notice above the list")
    await send_tasks(proxy, [0, 1, 12, 13])
    await tab.counts(16)
    assert await tab.page.evaluate(ROW_AT, point) == pointed
    assert len(await tab.rows()) == 14

    await tab.page.mouse.move(800, 560)
    await send_tasks(proxy, [2])
    await tab.counts(17)
    assert (await tab.row_ids())[0] == proxy.report.conversation


@pytest.mark.parametrize("by_keyboard", [True, False])
async def test_the_row_with_the_focus_keeps_it_and_its_place(start_proxy, browse, by_keyboard):
    proxy = await start_proxy(budget=8000)
    await send_tasks(proxy, range(6))
    tab = await browse(address(proxy))
    row, focused = tab.page.locator("#rows a").nth(2), tab.page.locator("#rows a:focus")
    await (row.press("Tab") if by_keyboard else row.click())
    await tab.page.mouse.move(800, 20)
    before = await focused.get_attribute("href"), await focused.bounding_box()

    await send_tasks(proxy, [0, 1, 6])
    await tab.counts(9)

    assert (await focused.get_attribute("href"), await focused.bounding_box()) == before


async def test_two_runs_of_a_task_have_a_row_each_and_are_found_by_the_id_in_the_log(start_proxy, browse):
    proxy = await start_proxy(budget=8000)
    for name, reads in (("a.py", 5), ("b.py", 2)):
        await proxy.play(Conversation(stream=True).read(name).reads(reads), "ollama")
    short_id = proxy.report.conversation[:8]
    await send_tasks(proxy, [1])
    tab = await browse(address(proxy, short_id))

    await tab.page.get_by_role("searchbox").fill(short_id.upper())

    second, first = await tab.rows()
    assert f"{short_id}, run 2" in await tab.words("#heading")
    assert ("run 2" in second, "round 4" in second, "round 7" in first) == (True, True, True)


async def test_only_the_demo_s_page_says_that_it_is_a_sample_and_what_a_fold_is(start_proxy, browse):
    async with open_environment(port=0, strategy=None) as demo:
        await demo.run(tasks.explain_nan)
        notice = await (await browse(f"{demo.proxy_origin}/turnfold/")).words("#notices")

    assert notice.startswith("Sample data.")
    assert "makes a fold: it sends a short record of the old rounds in their place" in notice
    assert "Sample data" not in await (await browse(address(await start_proxy()))).words()


async def test_a_summary_that_was_refused_is_not_said_to_be_written(start_proxy, provider, browse):
    provider.handler = lambda _, seen: error("canary", 401) if seen.method == "POST" and is_summary_call(seen) else None
    proxy = await start_proxy(budget=4000, strategy="summarize")
    await proxy.send(Conversation().reads(12).request())
    tab = await browse(address(proxy))

    await tab.page.locator("summary").click()

    card = await tab.words("details")
    assert "Summarize gave way: the summariser answered with status 401." in card
    assert "Asking m for a summary took" in card
    assert "canary" not in await tab.page.content()


async def test_failures_of_requests_that_were_not_read_are_shown(start_proxy, provider, browse):
    proxy = await start_proxy(budget=8000)
    for handler in (lambda *_: error("canary", 429), lambda *_: error("canary", 401), None):
        provider.handler = handler
        await proxy.send(Conversation().request(), headers={"X-Turnfold-Bypass": "1"})

    notice = await (await browse(address(proxy))).words("#notices")

    assert notice.startswith("3 requests went upstream untouched")
    assert notice.endswith("2 of these failed, the last with 401 Key refused.")


async def test_a_row_that_fits_again_says_why_it_is_listed_as_over_budget(start_proxy, browse):
    proxy = await start_proxy(budget=3000, strategy="structural")
    await proxy.play(Conversation().reads(22))
    over = sum(not report.fits for report in proxy.reports)
    tab = await browse(address(proxy))

    await tab.page.get_by_role("button", name="Over budget 1").click()

    assert (await tab.rows())[0].endswith(f"Earlier: {over} over budget")


async def test_a_forgotten_conversation_is_marked_in_its_held_row_and_below_the_list(start_proxy, browse, monkeypatch):
    monkeypatch.setattr("turnfold.dashboard.stats.MAX_CONVERSATIONS", 2)
    proxy = await start_proxy(budget=8000)
    await send_tasks(proxy, [1, 2])
    tab = await browse(address(proxy))
    await tab.page.locator("#rows a").last.click()
    await tab.shows(proxy.reports[0].conversation[:8], "#heading")
    assert "gone" not in await tab.words()

    await send_tasks(proxy, [3])
    await tab.counts(3)

    assert [row.endswith("gone") for row in await tab.rows()] == [False, True]
    assert await tab.page.locator("#rows [aria-current]").count() == 0
    assert "Older conversations are gone. The totals still count them." in await tab.words("#list")


@pytest.mark.parametrize(("status", "words"), [(401, "Check the admin token"), (502, "answered with status 502")])
async def test_an_answer_without_figures_is_not_called_no_answer(start_proxy, browse, status, words):
    tab = await browse(address(await start_proxy()))

    await tab.page.route("**/data.json*", lambda route: route.fulfill(status=status))

    await tab.shows("These figures are stale")
    assert words in await tab.words("#status")
