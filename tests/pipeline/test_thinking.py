import pytest

from tests.support.conversations import Conversation
from tests.support.provider import error
from tests.support.strictness import extends

STALE = "messages.3.content.0: Invalid `signature` in `thinking` block."
THINKING = {"type": "adaptive"}
LENIENT = THINKING | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def thinking_sent(provider):
    return [request["thinking"] for request in provider.requests]


async def test_a_refused_signature_is_retried_with_drop_block_and_that_is_remembered(provider, start_proxy):
    provider.handler = lambda request, seen: None if b"drop_block" in seen.body else error(STALE)
    proxy, conversation = await start_proxy(budget=3000), Conversation(thinking=THINKING).reads(12)

    for _ in range(2):
        response = await proxy.send(
            conversation.reads(1).request("messages"), "messages", headers={"anthropic-beta": "own"}
        )
        assert response.status == 200

    assert thinking_sent(provider) == [THINKING, LENIENT, LENIENT]
    assert provider.posts[-1].headers["anthropic-beta"] == "own,thinking-binding-controls-2026-08-01"


async def test_a_retry_that_fails_is_neither_repeated_nor_remembered(provider, start_proxy):
    provider.handler = lambda request, seen: error(STALE)
    proxy, request = await start_proxy(), Conversation(thinking=THINKING).reads(12).request("messages")

    for _ in range(2):
        assert (await proxy.send(request, "messages")).status == 400

    assert thinking_sent(provider) == [THINKING, LENIENT] * 2


@pytest.mark.parametrize(
    ("settings", "thinking"),
    [
        ({"budget": 3000, "shadow": True}, THINKING),
        ({}, {"type": "disabled"}),
    ],
    ids=["shadow", "thinking off"],
)
async def test_a_signature_that_no_fold_has_spoiled_is_not_retried(provider, start_proxy, settings, thinking):
    provider.handler = lambda request, seen: error(STALE)
    proxy = await start_proxy(**settings)

    await proxy.send(Conversation(thinking=thinking).reads(12).request("messages"), "messages")

    assert thinking_sent(provider) == [thinking]


async def test_a_single_caller_keeps_folds_and_calibration_when_its_token_is_renewed(provider, start_proxy):
    provider.ratio = 1.45
    proxy, conversation = await start_proxy(budget=6000, access={"single_caller": True}), Conversation().reads(11)
    await proxy.play(conversation, "messages")
    before = proxy.report

    await proxy.send(conversation.run("true", "ok").request("messages"), "messages", key="sk-renewed")

    assert (proxy.report.fold, proxy.report.calibration) == ("reused", before.calibration)
    assert extends(*provider.requests[-2:])


def with_thinking(conversation, dialect, made_from=0):
    """The turns from the `made_from`th on have thinking that is still valid."""
    request = conversation.request(dialect)
    turns = [message for message in request["messages"] if message["role"] == "assistant"]
    for number, turn in enumerate(turns):
        block = {"type": "thinking", "thinking": "Hm.", "signature": "fresh" if number >= made_from else "stale"}
        if dialect == "messages":
            turn["content"].insert(0, block)
        else:
            request["messages"][request["messages"].index(turn)] = turn | {
                "thinking_blocks": [block],
                "reasoning_details": [block],
                "provider_specific_fields": {"thinking_blocks": [block]},
            }
    return request


def refuse_stale(provider):
    def answer(request, seen):
        if b"block_binding" in seen.body:
            return error("thinking.block_binding: Extra inputs are not permitted")
        return error(STALE) if b'"stale"' in seen.body else None

    provider.handler = answer


@pytest.mark.parametrize(
    ("dialect", "kind", "refusals"),
    [("messages", "between_tools", 1), ("messages", "adaptive", 2), ("chat", "adaptive", 1)],
)
async def test_stale_blocks_go_where_the_switch_is_not_taken(provider, start_proxy, dialect, kind, refusals):
    refuse_stale(provider)
    proxy, conversation = await start_proxy(), Conversation(thinking={"type": kind}).reads(4)

    for _ in range(3):
        await proxy.send(with_thinking(conversation.reads(1), dialect, made_from=5), dialect)

    assert [seen.status for seen in provider.posts] == [400] * refusals + [200] * 3
    assert b'"fresh"' in provider.posts[-1].body
    assert "anthropic-beta" not in provider.posts[-1].headers
    assert extends(*provider.requests[-2:])


async def test_another_run_of_the_same_task_keeps_its_thinking(provider, start_proxy):
    refuse_stale(provider)
    proxy = await start_proxy()
    await proxy.send(with_thinking(Conversation().reads(4), "chat", made_from=5))
    other = with_thinking(Conversation().run("ls", "a.py").reads(5), "chat")

    await proxy.send(other)

    assert provider.last == other


async def test_stale_reasoning_items_go_behind_a_responses_gateway(provider, start_proxy):
    refuse_stale(provider)
    proxy, items = await start_proxy(), Conversation().request("responses")["input"]

    for number, sealed in enumerate(["stale", "fresh"]):
        read = Conversation().read("a.py", call_id=f"call_{number}").request("responses")["input"][2:]
        items = [*items, {"type": "reasoning", "summary": [], "encrypted_content": sealed}, *read]
        await proxy.send({"model": "m", "input": items}, "responses")

    assert [seen.status for seen in provider.posts] == [400, 200, 200]
    assert provider.last["input"] == [item for item in items if item.get("encrypted_content") != "stale"]


@pytest.mark.parametrize(("model", "is_kept"), [("anthropic/claude-opus-5.5", False), ("google/gemini-3-pro", True)])
async def test_a_fold_strips_bound_thinking_behind_a_chat_gateway(provider, start_proxy, model, is_kept):
    proxy = await start_proxy(budget=3000)

    await proxy.send(with_thinking(Conversation(model=model).reads(6), "chat"))

    assert (proxy.report.fold, len(provider.posts)) == ("new", 1)
    assert (b"signature" in provider.posts[-1].body) == is_kept


async def test_the_client_never_sees_an_error_about_the_switch(provider, start_proxy):
    refuse_stale(provider)
    request = Conversation(thinking=THINKING, metadata={"user_id": "stale"}).reads(2).request("messages")

    response = await (await start_proxy()).send(request, "messages")

    assert (await response.json())["error"]["message"] == STALE


async def test_a_repeat_on_a_fallback_model_carries_the_same_fold(provider, start_proxy):
    proxy = await start_proxy(models={"small": {"budget": 3000}, "large": {"budget": 5000}})
    conversation, headers = Conversation(model="small").reads(14), {"anthropic-beta": "fallback-credit-2026-07-01"}
    await proxy.play(conversation, "messages", headers=headers)
    changes = {"model": "large", "fallback_credit_token": "token"}

    await proxy.send(conversation.request("messages") | changes, "messages", headers=headers)

    declined, repeated = provider.requests[-2:]
    assert repeated == declined | changes
    assert proxy.report.model == "large"
