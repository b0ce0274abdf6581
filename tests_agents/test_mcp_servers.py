"""OpenCode with real MCP servers, whose tools crowd a small window. The servers only list their tools.

The model is scripted. Its tokens are counted by o200k, or by a real llama-server as in `make test-llama`.
"""

import json
from contextlib import asynccontextmanager
from itertools import pairwise
from statistics import mean

import aiohttp
import pytest

from tests.llama.conftest import TEMPLATE
from tests.llama.servers import free_port, model_file, program, running
from tests.support.conversations import source
from tests.support.offers import definitions_of
from tests.support.provider import error
from tests.support.replies import Reply
from tests.support.strictness import count, extends, tokens_of
from tests_agents.script import DONE, TASK, folds_in
from tests_agents.workspace import INSTALLED, KEY

ROUNDS, OUTPUT = 40, 4000
SERVERS = {
    "playwright": ["playwright-mcp"],
    "filesystem": ["mcp-server-filesystem", "."],
    "github": ["mcp-server-github"],
    "notion": ["notion-mcp-server"],
}
OFFLINE = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


class LocalModel:
    """Reads one file in each round. It refuses a prompt that `measure` finds too long, and reports that count."""

    def __init__(self, provider, folder, window, measure):
        self.turns, self.sizes, self._has_tools = [], [], False
        self._folder, self._window, self._measure = folder, window, measure
        provider.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_ctx": window}}]}
        provider.pages["/props"] = {"default_generation_settings": {"n_ctx": window}}
        provider.handler, provider.model, provider.usage = self._judge, self._reply, self._usage

    async def _judge(self, request, seen):
        if not (seen.dialect and seen.json.get("tools")):
            return None
        self.sizes.append(await self._measure(seen.json))
        return error("the request exceeds the available context size") if self.sizes[-1] > self._window else None

    def _reply(self, seen):
        self._has_tools = bool(seen.json.get("tools"))
        if not self._has_tools:
            return Reply("A title")
        self.turns.append(seen.json)
        if len(self.turns) > ROUNDS:
            return Reply(DONE)
        path = self._folder / f"part{len(self.turns)}.py"
        path.write_text(source(path.stem, 39))
        return Reply("", [("read", {"filePath": str(path)})])

    def _usage(self, tokens):
        return self.sizes[-1] if self._has_tools else tokens


def configure(workspace, provider, window, servers):
    folder = INSTALLED / "mcp/node_modules/.bin"
    tokens = {"GITHUB_PERSONAL_ACCESS_TOKEN": KEY, "NOTION_TOKEN": KEY}
    mcp = {
        name: {"type": "local", "command": [str(folder / file), *rest], "environment": tokens, "timeout": 120_000}
        for name, (file, *rest) in list(SERVERS.items())[:servers]
    }
    own = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": provider.url, "apiKey": KEY},
        "models": {"m": {"limit": {"context": window, "output": OUTPUT}}},
    }
    config = {"$schema": "https://opencode.ai/config.json", "permission": "allow", "provider": {"own": own}, "mcp": mcp}
    workspace.configure(workspace.project / "opencode.json", config)
    return set(mcp)


async def finish_task(workspace, provider, measure, window, servers, room, folds):
    """Check the task's outcome, and return the first request that went upstream."""
    names = configure(workspace, provider, window, servers)
    model = LocalModel(provider, workspace.project, window, measure)

    run = await workspace.run("opencode", "run", "-m", "own/m", TASK, **OFFLINE)

    assert (run.code, DONE in run.output) == (0, True), run.errors[-3000:]
    last, made = model.turns[-1], folds_in(run.errors)
    head = {**last, "messages": model.turns[0]["messages"]}
    left = window - OUTPUT - await measure(head)
    results = mean(count(turn["messages"][-1]["content"]) for turn in model.turns[1:])
    print(f"\nroom {left:,}, {made} folds, largest request {max(model.sizes):,}, results of {results:.0f}")
    assert "turnfold: warning" not in run.errors
    assert 400 not in {seen.status for seen in provider.posts}
    assert len(model.turns) == ROUNDS + 1
    assert names <= {name.partition("_")[0] for name in definitions_of(last["tools"])}
    assert 450 < results < 550
    assert left >= room
    assert sum(not extends(*pair) for pair in pairwise(model.turns)) == made <= folds
    return model.turns[0]


CASES = pytest.mark.parametrize(
    ("window", "servers", "room", "folds"),
    [(32_768, 4, 6000, ROUNDS // 5), (16_384, 2, 2500, ROUNDS)],
    ids=["32k", "16k"],
)


@CASES
async def test_task_fits_by_o200k(workspace, provider, window, servers, room, folds):
    async def measure(request):
        return tokens_of(request)

    await finish_task(workspace, provider, measure, window, servers, room, folds)


@asynccontextmanager
async def llama_server(window, folder):
    """A session with a server whose window is larger than a small model was trained for."""
    port, template = free_port(), folder / "template.jinja"
    template.write_text(TEMPLATE)
    command = [program("llama-server", "TURNFOLD_TEST_LLAMA_SERVER"), "--model", model_file(), "--port", port]
    # Ollama's import drops the rule by which SmolLM2 splits words, and JSON then counts a fifth more.
    overrides = f"llama.context_length=int:{window},tokenizer.ggml.pre=str:smollm"
    command += ["--ctx-size", window, "--override-kv", overrides, "--parallel", 1]
    command += ["--jinja", "--chat-template-file", template, "--threads", 1, "--batch-size", 64]
    origin = f"http://127.0.0.1:{port}"
    async with running(command, f"{origin}/health", folder / "llama.log"), aiohttp.ClientSession(origin) as session:
        yield session


@CASES
async def test_task_fits_by_llama_server(workspace, provider, tmp_path, window, servers, room, folds):
    async with llama_server(window, tmp_path) as session:

        async def measure(request):
            prompt = await (await session.post("/apply-template", json=request)).json()
            counted = await session.post("/tokenize", json={"content": prompt["prompt"]})
            return len((await counted.json())["tokens"])

        first = await finish_task(workspace, provider, measure, window, servers, room, folds)

        # It refuses a prompt before it reads any of it, and reading all of this one takes minutes.
        async with session.post("/v1/chat/completions", json={**first, "return_progress": True}) as reply:
            assert reply.status == 200
            event = json.loads((await reply.content.readline()).removeprefix(b"data: "))
        assert event["prompt_progress"]["total"] == await measure(first)
