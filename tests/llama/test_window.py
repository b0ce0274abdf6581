from tests.support.conversations import Conversation


async def test_the_window_is_discovered(llama, start_proxy):
    proxy = await start_proxy(upstreams={"default": {"url": llama.url}})

    await proxy.play(Conversation(model=llama.model, max_tokens=1))

    assert (proxy.report.budget, proxy.report.budget_source) == (int(0.9 * llama.window), "upstream")
