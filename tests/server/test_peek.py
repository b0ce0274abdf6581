"""A refusal that arrives with status 200."""

import asyncio
import gzip
import json

import aiohttp
import pytest
from aiohttp import web

from tests.server.wire import CHUNKED_STREAM, EVENT, HELLO, Wire, chunk
from tests.support import gemini, ollama
from tests.support.conversations import Conversation
from tests.support.replies import event
from turnfold.server.replies import peek

TOO_LONG = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}
LONG = Conversation(stream=True).reads(30)
END = chunk(b"")


def typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


CREATED, OUTPUT = typed("response.created", response={"id": "one"}), typed("response.output_text.delta", delta="hi")
FAILED = typed("response.failed", response={"error": TOO_LONG})
OVERFLOWS = {
    "chat": event({"error": TOO_LONG}),
    "responses": CREATED + typed("response.in_progress") + FAILED,
    "messages": typed("error", error={"message": "prompt is too long: 20000 tokens > 9000 maximum"}),
    "gemini": event({"error": {"code": 400, "message": gemini.OVERFLOW.format(size=20000, limit=9000)}}),
    "ollama": ollama.line({"error": ollama.OVERFLOW.format(size=20000, limit=9000)}),
}


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(budget=50_000)


@pytest.fixture
def hold(monkeypatch):
    return lambda seconds: monkeypatch.setattr(peek, "HOLD_SECONDS", seconds)


def answer_first(provider, body, content_type="text/event-stream", **headers):
    first = web.Response(body=body, content_type=content_type, headers=headers)
    provider.handler = lambda *_: first if len(provider.seen) == 1 else None


def plain(status, error):
    body = json.dumps({"error": error}).encode()
    return b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)


async def begin(proxy, wire, first):
    """Returns once the client has read `first`."""
    timeout = aiohttp.ClientTimeout(30)
    sending = asyncio.ensure_future(
        proxy.session.post(f"{proxy.url}/responses", json=LONG.request("responses"), timeout=timeout)
    )
    (await wire.attempt()).write(CHUNKED_STREAM + chunk(first))
    response = await sending
    assert await response.content.readexactly(len(first)) == first
    return response


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
async def test_overflow_at_the_start_of_a_stream_never_reaches_the_client(proxy, provider, dialect, newline, hold):
    hold(60)
    content_type = ollama.CONTENT_TYPE if dialect == "ollama" else "text/event-stream"
    answer_first(provider, OVERFLOWS[dialect].replace(b"\n", newline), content_type)

    response = await proxy.send(LONG.request(dialect), dialect)

    refused, accepted = provider.seen
    assert len(accepted.body) < len(refused.body)
    assert response.headers["X-Turnfold-Recoveries"] == "1"
    assert await response.read() == await second_reply(proxy, provider, dialect)


@pytest.mark.parametrize("body", [OVERFLOWS["responses"], json.dumps({"error": TOO_LONG}).encode()])
async def test_overflow_in_a_reply_without_a_content_type_is_recovered(proxy, provider, body, hold):
    async def unlabelled(request):
        request.transport.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + body)
        request.transport.close()
        return web.Response()

    hold(60)
    provider.handler = lambda request, seen: unlabelled(request) if len(provider.seen) == 1 else None

    response = await proxy.send(LONG.request("responses"), "responses")

    assert await response.read() == await second_reply(proxy, provider, "responses")


async def test_a_refusal_that_is_cut_short_loses_its_length(proxy, provider, hold):
    hold(60)
    refusal = OVERFLOWS["chat"]
    provider.handler = lambda *_: web.Response(body=refusal + b"data: [DONE]\n\n", content_type="text/event-stream")

    response = await proxy.send(LONG.request())

    assert (await asyncio.wait_for(response.read(), 10), len(provider.seen) > 1) == (refusal, True)


async def test_a_stream_that_a_retry_carries_on_loses_its_length(proxy, provider):
    answer_first(provider, b": wait\n\n" * 40_000 + OVERFLOWS["chat"])

    response = await proxy.send(LONG.request())

    assert (await asyncio.wait_for(response.read(), 10)).endswith(await second_reply(proxy, provider, "chat"))


async def second_reply(proxy, provider, dialect):
    """What the provider answers to its second request, which carries that number."""
    accepted = provider.seen.pop()
    async with proxy.session.post(provider.origin + accepted.target, data=accepted.body) as direct:
        return await direct.read()


@pytest.mark.parametrize(("pack", "headers"), [(bytes, {}), (gzip.compress, {"Content-Encoding": "gzip"})])
async def test_overflow_in_a_plain_200_is_recovered(proxy, provider, pack, headers):
    answer_first(provider, pack(json.dumps({"error": TOO_LONG}).encode()), "application/json", **headers)

    response = await proxy.send(LONG.request() | {"stream": False})

    assert ((await response.json())["object"], len(provider.seen)) == ("chat.completion", 2)


async def test_overflow_that_arrives_in_pieces_is_recovered(proxy, provider, hold):
    async def dribble(request, seen):
        provider.handler, response = None, web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for byte in OVERFLOWS["responses"]:
            await response.write(bytes([byte]))
            await asyncio.sleep(0)
        return response

    hold(60)
    provider.handler = dribble

    response = await proxy.send(LONG.request("responses"), "responses")

    assert await response.read() == await second_reply(proxy, provider, "responses")


async def test_retry_carries_on_a_stream_whose_prelude_is_out(proxy, provider, hold):
    hold(0.01)
    wire = Wire(provider)
    response = await begin(proxy, wire, CREATED)

    (await wire.attempt(1)).write(chunk(FAILED))
    (await wire.attempt(2)).write(CHUNKED_STREAM + chunk(CREATED.replace(b"one", b"two") + OUTPUT) + END)

    assert (await response.read(), proxy.report.recoveries) == (OUTPUT, 1)


@pytest.mark.parametrize("alive", [b": PROCESSING\n\n", b": alive\n", b"\n", typed("ping"), typed("keepalive")])
async def test_keep_alive_is_never_held_and_costs_no_recovery(proxy, provider, hold, alive):
    hold(60)
    wire = Wire(provider)
    response = await begin(proxy, wire, alive)

    (await wire.attempt(1)).write(chunk(FAILED))
    (await wire.attempt(2)).write(CHUNKED_STREAM + chunk(CREATED + OUTPUT) + END)

    assert await response.read() == CREATED + OUTPUT


async def test_blanks_before_a_plain_reply_are_never_held(proxy, provider):
    Wire(provider, CHUNKED_STREAM.replace(b"text/event-stream", b"application/json") + chunk(b"\n "))

    async with asyncio.timeout(30), proxy.session.post(f"{proxy.url}/chat/completions", json=HELLO) as response:
        assert await response.content.readany() == b"\n "


async def test_text_that_is_no_event_is_not_held_for_long(proxy, provider, hold):
    hold(0.01)
    wire = Wire(provider)
    response = await begin(proxy, wire, b": alive\n\n")

    (await wire.attempt()).write(chunk(b'{"line": 1}\n'))

    assert await response.content.readany() == b'{"line": 1}\n'


async def test_overflow_that_stays_ends_an_open_stream_with_the_providers_event(proxy, provider, hold):
    hold(0.01)
    wire = Wire(provider)
    response = await begin(proxy, wire, CREATED)

    (await wire.attempt(1)).write(chunk(FAILED))
    for number in (2, 3):
        (await wire.attempt(number)).write(plain(400, TOO_LONG))

    assert (await response.read(), len(provider.seen)) == (FAILED, 3)


@pytest.mark.parametrize("second", [plain(429, {"message": "Slow down."}), b"garbage\r\n\r\n"])
async def test_other_failure_of_the_retry_breaks_an_open_stream(proxy, provider, hold, second):
    hold(0.01)
    wire = Wire(provider)
    response = await begin(proxy, wire, CREATED)

    (await wire.attempt(1)).write(chunk(FAILED))
    (await wire.attempt(2)).write(second)

    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()
    assert len(provider.seen) == 2


async def test_overflow_that_stays_reaches_the_client_after_two_retries(proxy, provider, hold):
    hold(60)
    provider.handler = lambda *_: web.Response(body=OVERFLOWS["responses"], content_type="text/event-stream")

    response = await proxy.send(LONG.request("responses"), "responses")

    assert (await response.read(), len(provider.seen)) == (OVERFLOWS["responses"], 3)


@pytest.mark.parametrize(
    "stream",
    [
        pytest.param(EVENT + OVERFLOWS["chat"], id="overflow after output"),
        pytest.param(event({"error": {"message": "The server is overloaded."}}), id="another error"),
        pytest.param(event({"choices": [{"delta": {"content": json.dumps({"error": TOO_LONG})}}]}), id="quoted"),
        pytest.param(b"", id="empty"),
    ],
)
async def test_nothing_else_in_a_stream_is_retried(proxy, provider, stream):
    answer_first(provider, stream)

    response = await proxy.send(LONG.request())

    assert (await response.read(), len(provider.seen)) == (stream, 1)


async def test_no_other_status_is_retried(proxy, provider):
    statuses = [400, 401, 404, 408, 409, 429, 500, 502, 503, 529]
    provider.handler = lambda *_: web.Response(status=statuses[len(provider.seen) - 1], text="<html>no</html>")

    responses = [await proxy.send(LONG.request()) for _ in statuses]

    assert [(each.status, await each.text()) for each in responses] == [(each, "<html>no</html>") for each in statuses]
