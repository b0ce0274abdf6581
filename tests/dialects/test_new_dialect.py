"""A dialect that is only registered gets all that the proxy does, and the guard catches one that writes wrongly."""

import json

import pytest
from aiohttp import web

import turnfold
from tests.dialects.shapes import TASK
from tests.dialects.trial import Trial, turn
from tests.support.conversations import source
from tests.support.proxy import KEY
from turnfold import api
from turnfold.dialects import DIALECTS, rawjson
from turnfold.replay.bodies import requests_in
from turnfold.upstream.credentials import KEY_HEADERS

PATH = "/v1/models/tiny:stream"
SUMMARY = "The agent has read the modules, and found the cause in the parser."


def request_with(reads, *, task=TASK, lines=None):
    contents = [turn("user", {"text": task})] if task else []
    for n in range(reads):
        output = source(f"m{n}", lines) if lines else source(f"m{n}")
        contents += [
            turn("model", {"functionCall": {"name": "read_file", "args": {"path": f"m{n}.py"}}}),
            turn("user", {"functionResponse": {"name": "read_file", "response": {"output": output}}}),
        ]
    return {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": contents}


@pytest.fixture(autouse=True)
def register(monkeypatch):
    def register(dialect):
        monkeypatch.setitem(DIALECTS, dialect.name, dialect)
        api._idle.clear()

    register(Trial())
    return register


@pytest.fixture(autouse=True)
def _speak_trial(provider):
    def answer(request, seen):
        if seen.method != "POST":
            return None
        usage = {"promptTokenCount": len(seen.body) // 3, "candidatesTokenCount": 7}
        lines = [{"content": turn("model", {"text": SUMMARY}), "usageMetadata": usage}]
        if request.path.endswith(":stream"):
            lines.insert(0, {"content": turn("model", {"text": "So: "})})
        return web.Response(text="\n".join(map(json.dumps, lines)), content_type="application/x-ndjson")

    provider.handler = answer


async def test_history_is_folded_under_the_policy_of_the_model_in_the_path(start_proxy, provider):
    proxy = await start_proxy(models={"tiny": {"budget": 3000, "calibrate": False}})

    for reads in range(1, 15):
        request = request_with(reads)
        assert (await proxy.send(request, path=PATH)).status == 200

    task, *rest = provider.last["contents"]
    assert (task.keys(), task["parts"][0]) == ({"role", "parts"}, {"text": TASK})
    assert "m0.py" in task["parts"][1]["text"]
    assert rest == request["contents"][-len(rest) :]
    assert (rest[0]["role"], provider.posts[-1].target) == ("model", PATH)
    assert (proxy.report.dialect, proxy.report.model) == ("trial", "tiny")
    assert {report.fold for report in proxy.reports} == {"none", "new", "reused"}
    assert all(report.fits and not report.fallbacks for report in proxy.reports)


async def test_nested_cap_is_taken_from_the_window(start_proxy):
    proxy = await start_proxy(context_window=20_000)

    await proxy.send(request_with(1) | {"generationConfig": {"maxOutputTokens": 3000}}, path=PATH)

    assert proxy.report.budget == 17_000


async def test_usage_in_a_stream_of_lines_calibrates_the_count(start_proxy, provider):
    proxy = await start_proxy(budget=100_000)

    for reads in (8, 9, 10):
        await proxy.send(request_with(reads), path=PATH)

    assert proxy.report.calibration != 1
    assert proxy.report.before.total == pytest.approx(len(provider.posts[-1].body) // 3, rel=0.15)


async def test_request_to_count_is_folded_and_not_reported(start_proxy, provider):
    proxy = await start_proxy(budget=3000)

    await proxy.send(request_with(14), path="/v1/models/tiny:count")

    assert len(provider.last["contents"]) < 14
    assert not proxy.reports


async def test_summary_is_asked_for_at_the_summarisers_own_path(start_proxy, provider):
    proxy = await start_proxy(budget=3000, strategy="summarize", options={"model": "cheap", "context_window": "64k"})

    await proxy.send(request_with(14), path=PATH)

    assert [seen.target for seen in provider.posts] == ["/v1/models/cheap:generate", PATH]
    assert SUMMARY in provider.last["contents"][0]["parts"][1]["text"]
    assert proxy.report.summariser.output_tokens == 7


async def test_summariser_on_another_upstream_gets_its_key_in_the_dialects_header(
    start_proxy, provider, other_provider
):
    other_provider.handler = provider.handler
    options = {"upstream": "other", "dialect": "trial", "api_key": "sk-other", "context_window": "64k"}
    upstreams = {"default": {"url": provider.url}, "other": {"url": other_provider.url}}
    proxy = await start_proxy(budget=3000, strategy="summarize", options=options, upstreams=upstreams)

    await proxy.send(request_with(14), path=PATH)

    [call] = other_provider.posts
    assert (call.target, call.headers["x-goog-api-key"]) == ("/v1/models/tiny:generate", "sk-other")
    assert KEY not in str(call.headers)


async def test_own_error_has_the_dialects_shape(start_proxy):
    proxy = await start_proxy(limits={"max_body": 1000})

    response = await proxy.send(request_with(3), path=PATH)

    assert (await response.json())["error"]["code"] == 400


async def test_base_url_may_not_end_in_its_endpoint(start_proxy):
    with pytest.raises(turnfold.ConfigError, match="leave out /models/tiny:stream"):
        await start_proxy(upstreams={"default": {"url": f"http://127.0.0.1:1{PATH}"}})


def test_recorded_request_is_known_by_its_history_field(register, tmp_path):
    class WithTurns(Trial):
        history_field = "turns"

    register(WithTurns())
    file = tmp_path / "request.json"
    file.write_text(json.dumps({"turns": request_with(1)["contents"]}))

    assert [recorded.dialect.name for recorded in requests_in(file)] == ["trial"]


def test_summariser_dialect_has_to_be_registered():
    with pytest.raises(turnfold.ConfigError, match=r"options\.dialect.*trial"):
        turnfold.compact({}, strategy="summarize", options={"dialect": "trail"})


def test_each_dialects_key_tells_callers_apart():
    assert {dialect.key_header for dialect in DIALECTS.values()} <= set(KEY_HEADERS)


class AppendsElsewhere(Trial):
    def append_text(self, message, text):
        return rawjson.patch(message, {("content",): rawjson.encode(text)})


class OverwritesTheTask(Trial):
    def append_text(self, message, text):
        return self.user_turn(text)


class SpeaksAsTheModel(Trial):
    def user_turn(self, text):
        return rawjson.encode(turn("model", {"text": text}))


class ReplacesElsewhere(Trial):
    def replace_text(self, part, text):
        return {("content",): rawjson.encode(text)}


LOST_LEDGER = "its ledger is not where the model reads it"
MISWRITTEN = "an edited message does not read as it was written"


@pytest.mark.parametrize(
    ("faulty", "request_", "reason"),
    [
        (AppendsElsewhere, request_with(14), LOST_LEDGER),
        (OverwritesTheTask, request_with(14), MISWRITTEN),
        (SpeaksAsTheModel, request_with(14, task=None), LOST_LEDGER),
        (ReplacesElsewhere, request_with(3, lines=600), MISWRITTEN),
    ],
)
def test_guard_refuses_a_fold_that_does_not_read_back(register, faulty, request_, reason):
    assert not turnfold.compact(request_, dialect="trial", budget=3000)[1]["fallbacks"]
    register(faulty())

    sent, report = turnfold.compact(request_, dialect="trial", budget=3000)

    assert report["fallbacks"][0] == {"strategy": "auto", "reason": f"the guard refused it: {reason}"}
    assert all(entry.keys() == {"role", "parts"} for entry in sent["contents"])
