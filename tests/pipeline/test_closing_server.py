import asyncio

from aiohttp import web

from tests.support.conversations import Conversation


async def test_a_stream_after_a_stream_does_not_meet_llama_servers_closed_connection(provider, start_proxy):
    """llama-server closes the connection just after a stream, although it has announced keep-alive."""
    used = set()

    async def as_llama_server(request, seen):
        if request.transport in used:
            request.transport.close()
            await asyncio.Event().wait()
        used.add(request.transport)
        return web.Response(body=b"data: [DONE]\n\n", content_type="text/event-stream", headers={"Server": "llama.cpp"})

    provider.handler = as_llama_server

    responses = await (await start_proxy(budget=9000)).play(Conversation(stream=True).reads(2))

    assert [await response.read() for response in responses] == [b"data: [DONE]\n\n"] * 3
