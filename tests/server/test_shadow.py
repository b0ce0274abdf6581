import gzip
import json

import pytest

from tests.support.conversations import Conversation, source
from tests.support.provider import error
from tests.support.proxy import proxy_process

TALK = Conversation().reads(12)


def as_typed(request):
    """Bytes that no encoder would give back the same."""
    return json.dumps(request, indent=3).encode() + b" \n"


@pytest.mark.parametrize("strategy", ["auto", "structural", "trim", "summarize"])
async def test_each_request_goes_upstream_byte_for_byte_and_nothing_else_does(start_proxy, provider, dialect, strategy):
    proxy = await start_proxy(budget=3000, strategy=strategy, shadow=True)
    bodies = [as_typed(request) for request in TALK.requests(dialect)]

    for body in bodies:
        await proxy.send(body, dialect)

    assert proxy.new_folds
    assert [seen.body for seen in provider.seen] == bodies


async def test_an_agents_request_for_a_summary_goes_byte_for_byte_too(start_proxy, provider):
    written = f"Here is the conversation so far:\n\n<conversation>\n{source('history', 800)}\n</conversation>"
    body = as_typed({"model": "m", "messages": [{"role": "user", "content": written}]})

    for shadow in (True, False):
        await (await start_proxy(budget=3000, shadow=shadow)).send(body)

    in_shadow, live = provider.posts
    assert in_shadow.body == body
    assert len(live.body) < len(body) / 2


async def test_a_compressed_body_stays_compressed(start_proxy, provider):
    proxy = await start_proxy(budget=3000, shadow=True)
    body = gzip.compress(as_typed(TALK.request()))

    await proxy.send(body, headers={"Content-Encoding": "gzip"})

    assert proxy.report.fold == "new"
    assert [(seen.body, seen.headers["Content-Encoding"]) for seen in provider.posts] == [(body, "gzip")]


async def test_the_reports_tell_what_a_live_proxy_does(start_proxy, dialect):
    shadow, live = [await start_proxy(budget=3000, calibrate=False, shadow=mode) for mode in (True, False)]
    for proxy in (shadow, live):
        await proxy.play(TALK, dialect)

    def told(proxy):
        return [(report.fold, report.fold_point, report.before, report.after) for report in proxy.reports]

    assert len(live.new_folds) > 1
    assert told(shadow) == told(live)
    assert all(report.shadow and report.lines()[0].startswith("[shadow] ") for report in shadow.reports)


async def test_the_report_says_why_there_is_no_summary(start_proxy):
    proxy = await start_proxy(budget=3000, strategy="summarize", shadow=True)

    await proxy.send(TALK.request())

    assert (proxy.report.summariser, proxy.report.fits) == (None, True)
    assert ["shadow mode" in fallback.reason for fallback in proxy.report.fallbacks] == [True]


async def test_an_overflow_reaches_the_client_and_is_not_retried(start_proxy, provider, dialect):
    proxy = await start_proxy(shadow=True)
    provider.window = 3000

    response = await proxy.send(TALK.request(dialect), dialect)

    assert [seen.status for seen in provider.posts] == [response.status] == [400]
    assert "turnfold" not in await response.text()


async def test_a_refused_signature_is_not_retried(start_proxy, provider):
    proxy = await start_proxy(budget=3000, shadow=True)
    refusal = "messages.1.content.0: Invalid `signature` in `thinking` block"
    provider.handler = lambda request, seen: error(f"{refusal}. The block is bound to a different conversation.")

    response = await proxy.send(TALK.request("messages") | {"thinking": {"type": "adaptive"}}, "messages")

    assert [seen.status for seen in provider.posts] == [response.status] == [400]


async def test_a_live_proxy_does_not_go_on_from_a_shadows_fold(start_proxy, tmp_path):
    folds = []
    for shadow in (True, False):
        proxy = await start_proxy(budget=3000, shadow=shadow, state={"dir": tmp_path / "both"})
        await proxy.send(TALK.request())
        await proxy.stop()
        folds.append(proxy.report.fold)

    assert folds == ["new", "new"]


async def test_the_flag_marks_the_reply_the_dashboard_the_metrics_and_the_capture(provider, tmp_path):
    config = tmp_path / "turnfold.yaml"
    config.write_text(json.dumps({"reports": {"capture_dir": str(tmp_path / "capture")}}))
    flags = ("--shadow", "--config", config, "--upstream", provider.url, "--budget", 3000)
    async with proxy_process(*flags, log=tmp_path / "log") as (process, client):
        reply = await client.send(TALK.request())
        page = await (await client.session.get(f"{client.origin}/turnfold/data.json")).json()
        metrics = await (await client.session.get(f"{client.origin}/metrics")).text()
        process.terminate()
        await process.wait()

    (line,) = [json.loads(file.read_bytes()) for file in (tmp_path / "capture").iterdir()]
    assert provider.requests == [TALK.request()]
    assert (reply.headers["X-Turnfold-Shadow"], reply.headers["X-Turnfold-Fold"]) == ("true", "new")
    assert (page["shadow"], page["totals"]["counts"]["folds"]) == (True, 1)
    assert 'turnfold_folds_total{mode="shadow",strategy="auto",upstream="default"} 1.0' in metrics
    assert (line["sent"], line["report"]["shadow"]) == (None, True)
