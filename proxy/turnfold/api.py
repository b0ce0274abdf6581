"""`turnfold.compact`: the library's one function."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import Any

from pydantic import BaseModel

from turnfold.dialects import DIALECTS
from turnfold.dialects.reader import Envelope
from turnfold.engine.strategies import BUILT_IN
from turnfold.errors import ConfigError, HttpError, UnknownShape
from turnfold.pipeline import report_builder
from turnfold.pipeline.offline import Offline
from turnfold.settings.models import ModelSettings, Settings
from turnfold.settings.policy import Policies
from turnfold.settings.problems import suggestion, validated

_idle: deque[tuple[dict[str, Any], Offline]] = deque(maxlen=2)
_lock = Lock()


def compact(
    request: Mapping[str, Any], *, dialect: str = "chat", **settings: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Compact a request body, and return the new body with its report. `request` is not changed.

    `dialect` is `chat`, `responses`, `messages`, `gemini` or `ollama`. The other arguments are a model's settings from
    the configuration file, such as `budget="32k"` or `strategy="trim"`; a wrong one raises ConfigError.
    A request that turnfold cannot read, or that is past a limit, comes back as it is, with the reason under `skipped`.
    """
    if dialect not in DIALECTS:
        raise ConfigError(f"unknown dialect {dialect!r}; {suggestion(dialect, DIALECTS)}")
    with _offline(validated(ModelSettings, settings)) as offline:
        body = json.dumps(dict(request), default=_as_sent).encode()
        try:
            body, report = offline.compact(DIALECTS[dialect], body)
        except (UnknownShape, HttpError) as reason:
            envelope = Envelope(DIALECTS[dialect], body, {}, "")
            report = report_builder.skipped(envelope, offline.policies.default, str(reason))
    return json.loads(body), report.to_dict()


@contextmanager
def _offline(settings: ModelSettings) -> Iterator[Offline]:
    """Lend out the caches that the last call with these settings has left. A call that overlaps gets new ones."""
    given = settings.model_dump(exclude_unset=True)
    with _lock:
        if offline := next((offline for key, offline in _idle if key == given), None):
            _idle.remove((given, offline))
    offline = offline or Offline(Policies(Settings(defaults=settings)), follows=False)
    yield offline
    # A custom strategy may be reloaded between calls, or keep state of its own.
    if settings.strategy in BUILT_IN:
        with _lock:
            _idle.appendleft((given, offline))


def _as_sent(value: Any) -> Any:
    """Return an SDK's reply object as that SDK would send it. Agents append such objects to their history."""
    if not isinstance(value, BaseModel):
        raise TypeError(f"a request cannot hold a {type(value).__name__}, since it has to be sent as JSON")
    return value.model_dump(mode="json", exclude_unset=True, by_alias=True)
