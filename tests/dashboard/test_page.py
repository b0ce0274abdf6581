"""The dashboard in headless Chromium: what it shows of requests that went well."""

import re

import pytest
from aiohttp import web

from tests.support.conversations import Conversation, source
from tests.support.offers import wordy_tools
from turnfold.demo import tasks
from turnfold.demo.environment import open_environment

MARKUP = "<img src=x onerror=alert(1)>"


async def test_a_conversation_is_shown_with_its_chart_its_window_its_folds_and_a_loss(start_proxy, browse):
    proxy = await start_proxy(budget=3000, context_window=200_000)
    requests = Conversation(model="claude-sonnet-4-5").reads(12).requests()
    while not proxy.new_folds:
        await proxy.send(requests.pop(0))
    fold, count = proxy.report, len(proxy.reports)
    await proxy.send(Conversation("A newer one.").request())
    data = await (await proxy.session.get(f"{proxy.origin}/turnfold/data.json")).json()
    net, counts = data["totals"]["money"]["savings"]["net"], data["totals"]["counts"]

    tab = await browse(f"{proxy.origin}/turnfold/#{fold.conversation}")

    shown, page = await tab.words(), await tab.page.content()
    assert -0.01 < net < 0
    assert f"Saved, estimated −${-net:.4f}" in shown
    assert f"Money lost ${-net:.4f} Compared with a client that summarises by itself at 180k tokens." in shown
    assert "Leaves out 1 request without usage or a price." in shown
    assert f"Cache hit rate {counts['cached'] / counts['billed']:.0%}" in shown
    assert f"Round {count} Received {fold.before.total:,} Sent {fold.after.total:,} Budget 3,000" in shown
    assert f"Ledger stands in for folded rounds {fold.window.ledger:,} " in shown
    assert f"Folds 1 Round {count} {fold.before.total:,} → {fold.after.total:,} tokens" in shown
    curves = re.findall(r'<polyline class="(\w+)" points="([^"]*)"', page)
    assert [(name, len(points.split())) for name, points in curves] == [("received", count), ("sent", count)]
    assert page.count('class="fold-mark"') == 1
    assert "NaN" not in page


async def test_a_fold_is_told_in_words(start_proxy, browse, dialect):
    proxy = await start_proxy(budget=3000)
    await proxy.play(Conversation(stream=True).reads(7), dialect)
    fold = proxy.new_folds[-1]
    tab = await browse(f"{proxy.origin}/turnfold/")

    await tab.page.locator("summary").first.click()

    card = await tab.words("details[open]")
    assert f"Replaced {fold.passes['ledger']} old rounds with a ledger: a short record of" in card
    assert f"The model got {fold.messages_after} messages in place of {fold.messages_before}." in card


async def test_names_from_a_request_stay_text_and_shadow_savings_are_called_hypothetical(start_proxy, browse):
    proxy = await start_proxy(budget=3000, strategy="structural", shadow=True)
    conversation = Conversation(model=MARKUP)
    for number in range(8):
        conversation.step(f"<b>tool{MARKUP}", {"number": number}, source(f"file{number}", 60))
    await proxy.play(conversation)

    tab = await browse(f"{proxy.origin}/turnfold/")
    await tab.page.locator("summary").first.click()

    shown = await tab.words()
    assert await tab.page.locator("main img").count() == 0
    assert (await tab.rows())[0].startswith(MARKUP)
    assert f"Long tool results <b>tool{MARKUP}" in shown
    assert "The folds and savings here are hypothetical" in shown
    assert re.search(r"Would save, estimated −\d+% \d+% more than without turnfold, at the usual rates. No list", shown)


async def test_tools_that_have_shrunk_are_shown_with_both_sizes(start_proxy, browse):
    proxy = await start_proxy(budget=4000)
    await proxy.play(Conversation(tools=wordy_tools()))

    shown = await (await browse(f"{proxy.origin}/turnfold/")).words()

    assert f"tool definitions, shrunk from {proxy.report.before.offer:,} {proxy.report.after.offer:,} " in shown


async def test_the_empty_page_says_what_to_do(start_proxy, provider, browse):
    proxy = await start_proxy()

    shown = await (await browse(f"{proxy.origin}/turnfold")).words()

    assert "No conversations yet" in shown
    assert f"export OPENAI_BASE_URL={proxy.url}" in shown
    assert provider.seen == []


async def test_behind_a_gateway_the_page_takes_the_admin_token_and_follows_later_requests(
    start_proxy, browse, aiohttp_server
):
    async def forward(request):
        headers = {**request.headers, "X-Forwarded-For": "203.0.113.7"}
        async with proxy.session.get(proxy.origin + request.path_qs, headers=headers) as reply:
            response = web.Response(status=reply.status, headers=reply.headers, body=await reply.read())
        if request.path.endswith("data.json") and not proxy.reports:
            await proxy.send(Conversation(model="latecomer", stream=True).request())
        return response

    proxy, app = await start_proxy(access={"admin_token": "sesame"}), web.Application()
    app.router.add_get("/{path:.*}", forward)
    page = (await aiohttp_server(app)).make_url("/turnfold/")
    assert (await proxy.session.get(page)).status == 401

    tab = await browse(str(page.with_user("admin").with_password("sesame")))
    await tab.shows("latecomer")

    shown = await tab.words()
    assert "No conversations yet" not in shown
    assert "No estimate. The provider has reported no usage. In a chat stream" in shown


async def test_the_demo_s_tokens_are_those_of_its_chart_and_a_client_that_would_send_fewer_is_explained(browse):
    async with open_environment(port=0, strategy=None) as demo:
        reports = (await demo.run(tasks.fix_header_limit)).reports
        tab = await browse(f"{demo.proxy_origin}/turnfold/")
        tile, card = await tab.words("#tokens"), await tab.words("#money")

    sent, received = sum(report.after.total for report in reports), sum(report.before.total for report in reports)
    alone = int(re.search(r"Prompt tokens without turnfold ([\d,]+)", card)[1].replace(",", ""))
    assert tile == (
        f"Tokens folded away {1 - sent / received:.0%} {sent / 1000:.0f}k sent of {received / 1000:.0f}k received. "
        f"A client that summarises would send {alone / 1000:.0f}k."
    )
    assert alone < sent
    assert "turnfold keeps more of the history than that, so its prompts are longer." in card


@pytest.mark.parametrize(
    ("net", "tile", "prices"),
    [
        (0.0142, "$0.014 5% less than", "$0.277 List price with it $0.263 Money saved $0.014"),
        (-0.00001, "$0.0000 About the same as", "$0.2770 List price with it $0.2770 Money lost $0.0000"),
    ],
)
async def test_rounded_prices_add_up_and_a_zero_has_no_sign(start_proxy, browse, net, tile, prices):
    async def with_savings(route):
        data = await (await route.fetch()).json()
        for figures in (data["totals"], *data["conversations"]):
            figures["money"] |= {"savings": {"net": net, "without_folds": 0.277}, "share": net / 0.277}
        await route.fulfill(json=data)

    proxy = await start_proxy(budget=8000)
    await proxy.send(Conversation().request())
    tab = await browse(f"{proxy.origin}/turnfold/")

    await tab.page.route("**/data.json*", with_savings)

    await tab.shows("List price with it")
    assert f"Saved, estimated {tile} without turnfold." in await tab.words("#saved")
    assert prices in await tab.words("#money")


async def test_the_command_below_the_folds_stays_selected_while_the_conversation_goes_on(start_proxy, browse):
    proxy, conversation = await start_proxy(budget=6000), Conversation().reads(12)
    await proxy.send(conversation.request())
    tab = await browse(f"{proxy.origin}/turnfold/")
    await tab.page.locator("#folds code").select_text()

    await proxy.send(conversation.reads(1).request())
    await tab.counts(2)

    assert await tab.page.evaluate("String(getSelection())") == f"turnfold show {proxy.report.conversation[:8]}"
