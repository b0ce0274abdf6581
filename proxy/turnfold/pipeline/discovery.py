"""Finds a model's window: from what its upstream reports, or else from the catalogue."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from cachetools import LRUCache
from msgspec import Struct
from multidict import CIMultiDict

from turnfold.errors import HttpError
from turnfold.pipeline import catalogue
from turnfold.pipeline.budgets import Limit
from turnfold.pipeline.callers import KEY_HEADERS
from turnfold.pipeline.upstreams import Connection

TIMEOUT = 2.0
ASK_AGAIN = 300.0
ASK_AGAIN_UNSURE = 5.0
LARGEST_ANSWER = 16 * 2**20
SOURCE = "upstream"

PROBE_HEADERS = (
    *KEY_HEADERS,
    "anthropic-version",
    "openai-organization",
    "openai-project",
    "user-agent",
    "via",
)
# vLLM and SGLang, llama.cpp, OpenRouter (twice), Groq, Mistral. Never a trained maximum.
WINDOW_FIELDS = (
    ("max_model_len",),
    ("meta", "n_ctx"),
    ("context_length",),
    ("top_provider", "context_length"),
    ("context_window",),
    ("max_context_length",),
)


class Finding(Struct):
    limit: Limit | None
    expires: float
    unsure: bool = False
    """The model was not loaded, or the server did not answer. A reply from it changes that."""
    refused: frozenset[bytes] = frozenset()
    """Callers whose key the upstream did not take. Another one's may get an answer."""


class Discovery:
    def __init__(self) -> None:
        self._findings: LRUCache[tuple[str, str], Finding] = LRUCache(1024)
        self._asking: dict[tuple[str, str], asyncio.Task[Finding]] = {}

    async def window(self, upstream: Connection, model: str, headers: Mapping[str, str], caller: bytes) -> Limit | None:
        key = (upstream.name, model[:200])
        known = self._findings.get(key)
        if known and known.refused and caller not in known.refused:
            known = None
        if (not known or known.expires < time.monotonic()) and key not in self._asking:
            self._asking[key] = asyncio.create_task(self._refresh(upstream, key, headers, caller))
        # A window that is merely old serves until the new one is in.
        if not known or (known.unsure and key in self._asking):
            known = await asyncio.shield(self._asking[key])
        return known.limit

    def saw_reply(self, upstream: Connection, model: str) -> None:
        """A model that has answered is loaded, so its window can be asked for now."""
        known = self._findings.get((upstream.name, model[:200]))
        if known and known.unsure and not known.limit:
            known.expires = 0

    def forget(self, upstream: Connection, model: str) -> None:
        if known := self._findings.get((upstream.name, model[:200])):
            known.expires = 0

    async def _refresh(
        self, upstream: Connection, key: tuple[str, str], headers: Mapping[str, str], caller: bytes
    ) -> Finding:
        try:
            before = self._findings.get(key)
            found = await _Probe(upstream, key[1], headers).find(caller)
            if before and before.limit and before.limit.source == SOURCE and (found.unsure or found.refused):
                # An idle server unloads its models, and loads them as before.
                found = Finding(before.limit, time.monotonic() + ASK_AGAIN_UNSURE)
            elif before and before.unsure and found.unsure:
                # It had its second chance. From now on nothing waits for it.
                found = Finding(found.limit, time.monotonic() + 12 * ASK_AGAIN_UNSURE)
            elif before and found.refused:
                found.refused |= frozenset(list(before.refused)[:1000])
            self._findings[key] = found
            return found
        finally:
            del self._asking[key]


class _Probe:
    def __init__(self, upstream: Connection, model: str, headers: Mapping[str, str]) -> None:
        self._upstream, self._model = upstream, model
        self._headers = CIMultiDict({name: headers[name] for name in PROBE_HEADERS if name in headers})
        self._statuses: list[int | None] = []

    async def find(self, caller: bytes) -> Finding:
        base, model, later = self._upstream.base_path, self._model, time.monotonic() + ASK_AGAIN
        is_anthropic = "anthropic-version" in self._headers
        api = base if base.endswith("/v1") or (base and not is_anthropic) else f"{base}/v1"
        listed = await self._get(f"{api}/models")
        entry = _entry(_at(listed, "data"), model, "id")
        if is_anthropic and not entry and _at(listed, "has_more"):
            entry = await self._get(f"{api}/models/{quote(model, safe='', errors='replace')}")
        if tokens := _smallest(entry, ("max_input_tokens",)):
            return Finding(Limit(tokens, SOURCE, "none"), later)
        if tokens := _smallest(entry, *WINDOW_FIELDS):
            return Finding(Limit(tokens, SOURCE), later)

        answers = [] if None in self._statuses else await self._ask_local_servers(api.removesuffix("/v1"))
        if any(answer is not None for answer in answers):
            tokens = min(filter(None, answers), default=0)
            return Finding(Limit(tokens, SOURCE), later) if tokens else Finding(None, later, unsure=True)
        limit = await asyncio.to_thread(catalogue.window, model, self._upstream.settings.url)
        if None in self._statuses:
            return Finding(limit, time.monotonic() + ASK_AGAIN_UNSURE, unsure=True)
        return Finding(limit, later, refused=frozenset([caller] * (self._statuses[0] in (401, 403))))

    async def _ask_local_servers(self, root: str) -> list[int | None]:
        """For each kind of server: None if it is not of that kind, 0 if the model is not loaded."""
        replies = await asyncio.gather(*(self._get(root + path) for path in LOCAL_SERVERS))
        return [read(reply, self._model) for read, reply in zip(LOCAL_SERVERS.values(), replies, strict=True)]

    async def _get(self, target: str) -> Any:
        status = None
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                await self._upstream.send("GET", target, self._headers) as reply,
            ):
                body = bytearray()
                while len(body) < LARGEST_ANSWER and (chunk := await reply.content.readany()):
                    body += chunk
                # llama.cpp answers 503 while it loads.
                status = None if reply.status == 503 else reply.status
                return json.loads(body) if reply.status == 200 else None
        except (HttpError, aiohttp.ClientError, TimeoutError, ValueError, RecursionError):
            return None
        finally:
            self._statuses.append(status)


def _llama_cpp(props: Any, model: str) -> int | None:
    settings = _at(props, "default_generation_settings")
    return None if settings is None else _smallest(settings, ("n_ctx",))


def _ollama(running: Any, model: str) -> int | None:
    models = _at(running, "models")
    entry = _entry(models, model, "name", "model") or _entry(models, f"{model}:latest", "name", "model")
    return _smallest(entry, ("context_length",)) if isinstance(models, list) else None


def _lm_studio(listed: Any, model: str) -> int | None:
    models = _at(listed, "models")
    if not isinstance(models, list):
        return None
    loaded = [
        _smallest(instance, ("config", "context_length"))
        for entry in models
        for instance in _at(entry, "loaded_instances") or ()
        if model in (_at(entry, "key"), _at(instance, "id"))
    ]
    return min(loaded, default=0)


LOCAL_SERVERS: dict[str, Callable[[Any, str], int | None]] = {
    "/props": _llama_cpp,
    "/api/ps": _ollama,
    "/api/v1/models": _lm_studio,
}


def _entry(entries: Any, model: str, *keys: str) -> Any:
    def names(entry: Any) -> Iterator[str]:
        aliases = _at(entry, "aliases")
        yield from (
            str(name).lower()
            for name in (*(_at(entry, key) for key in keys), *(aliases if isinstance(aliases, list) else ()))
        )

    return (
        next((entry for entry in entries if model.lower() in names(entry)), None) if isinstance(entries, list) else None
    )


def _smallest(entry: Any, *paths: tuple[str, ...]) -> int:
    figures = (_at(entry, *path) for path in paths)
    return min((figure for figure in figures if type(figure) is int and figure > 0), default=0)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
