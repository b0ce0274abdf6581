import itertools
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.provider import Provider
from tests.support.proxy import Proxy
from turnfold import api
from turnfold.settings.models import ModelSettings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# In a background job or under nohup these are ignored, and the programs that tests start and signal would inherit that.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))


@pytest.fixture(autouse=True)
def _empty_library_caches():
    """Some tests patch a built-in strategy."""
    api._idle.clear()


@pytest.fixture(params=["chat", "responses", "messages", "gemini", "ollama"])
def dialect(request):
    return request.param


@pytest.fixture
async def provider():
    async with Provider().running() as running:
        yield running


@pytest.fixture
async def other_provider():
    async with Provider().running() as running:
        yield running


@pytest.fixture
async def start_proxy(provider, tmp_path):
    """Starts a proxy in front of `provider`, with a store of its own.

    Takes a model's settings, such as `budget=2000`, and whole sections of the file, such as `state={...}`.
    """
    proxies, numbers = [], itertools.count()

    async def start(**given):
        defaults = {key: given.pop(key) for key in list(given) if key in ModelSettings.model_fields}
        usual = {
            "listen": {"port": 0, "shutdown_timeout": 0.2},
            "upstreams": {"default": {"url": provider.url}},
            "state": {"dir": tmp_path / f"state-{next(numbers)}"},
            "defaults": defaults,
        }
        proxies.append(await Proxy().start(usual | given))
        return proxies[-1]

    yield start
    for proxy in proxies:
        await proxy.stop()
