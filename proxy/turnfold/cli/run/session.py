"""Puts a proxy before each provider of an agent, for as long as the agent runs."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import click

from turnfold.cli.run import child
from turnfold.cli.run.defaults import announcement, for_agent, takes_over
from turnfold.cli.run.launchers import Launcher, launcher_for
from turnfold.cli.run.summary import RunSummary
from turnfold.errors import ConfigError
from turnfold.reports.log import logging_to
from turnfold.server.recording import Recorder
from turnfold.server.runner import run, serving
from turnfold.settings.loading import load
from turnfold.settings.models import Listen
from turnfold.settings.policy import Policies, default_upstream
from turnfold.tokens import NO_TOKENIZER

# Once the agent has ended, nobody waits for a reply.
LISTEN = Listen(port=0, shutdown_timeout=1)
NOT_FOUND = 127

Routes = Mapping[str, tuple[str, str]]
"""For each of an agent's settings: its upstream, and the path of the base URL that it gets."""


def run_agent(command: Sequence[str], config: Path | None, flags: Mapping[str, Any]) -> int:
    """Run an agent through proxies of its own, print a summary, and return the agent's exit code."""
    settings = load(config, **flags).settings
    if not shutil.which(command[0]):
        _print(f"cannot run {command[0]!r}: there is no such program")
        return NOT_FOUND
    launcher = launcher_for(command, os.environ)
    if named := settings.upstreams.get(default_upstream(settings)):
        upstreams = dict.fromkeys(launcher.settings_for(named.url), named.url)
    else:
        upstreams = launcher.upstreams()
    recorders: dict[str, Recorder] = {}
    for setting, url in upstreams.items():
        if url not in recorders:
            recorders[url] = _recorder(config, flags, launcher, setting, url)
    # An agent whose own base URL has no path has to go on sending its requests without `/v1`.
    routes = {name: (url, "/v1" if named or urlsplit(url).path.strip("/") else "") for name, url in upstreams.items()}

    summary = RunSummary(launcher, _run_command(config, flags), shadow=settings.shadow)
    file = settings.reports.file
    with summary.collecting_warnings(), logging_to(file, terminal=False) if file else nullcontext():
        code = run(_serve_while_running(launcher, routes, recorders, summary))
    for line in summary.lines():
        _print(line)
    return code


def _run_command(config: Path | None, flags: Mapping[str, Any]) -> list[str]:
    """Return `turnfold run` with the flags that it was given."""
    command = ["turnfold", "run"]
    for name, value in {"config": config, **flags}.items():
        if value:
            command += [f"--{name.replace('_', '-')}", str(value)]
    return command


def _recorder(config: Path | None, flags: Mapping[str, Any], launcher: Launcher, setting: str, url: str) -> Recorder:
    """Return the recorder of one upstream's proxy, which holds its policies."""
    own = launcher.compaction(setting)
    try:
        settings = load(config, **{**flags, "upstream": url}).settings
    except ConfigError as exc:
        raise ConfigError(f"the agent's base URL ({setting}) cannot be used: {exc}") from None
    # Subscription logins and cloud providers renew their tokens in the middle of a conversation.
    access = settings.access.model_copy(update={"single_caller": True})
    reports = settings.reports
    if "allow_show" not in reports.model_fields_set:
        reports = reports.model_copy(update={"allow_show": sys.platform != "win32"})
    settings = settings.model_copy(update={"listen": LISTEN, "access": access, "reports": reports})
    return Recorder(Policies(for_agent(settings, own)), own.keeps) if own else Recorder(Policies(settings))


async def _serve_while_running(
    launcher: Launcher, routes: Routes, recorders: Mapping[str, Recorder], summary: RunSummary
) -> int:
    async with AsyncExitStack() as stack:
        origins = {}
        for url, recorder in recorders.items():
            proxy = serving(recorder.policies, [partial(summary.add, recorder)], recorder)
            origins[url] = await stack.enter_async_context(proxy)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="turnfold-")))
        proxy_urls = {setting: origins[url] + path for setting, (url, path) in routes.items()}
        launch = launcher.launch(proxy_urls, scratch)
        policies = next(iter(recorders.values())).policies
        if takes_over(policies) and all(setting in proxy_urls for setting in launcher.other_settings()):
            launch = launcher.taken_over(launch, scratch)
        for url, origin in origins.items():
            _print(f"forwarding to {url}. Dashboard: {origin}/turnfold/")
        if policies.lack_tokenizer:
            _print(NO_TOKENIZER)
        if line := announcement(policies):
            _print(line)
        return await child.run(launch.command, {**os.environ, **_direct_to_loopback(os.environ), **launch.env})


def _direct_to_loopback(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that exempt loopback from a company's HTTP proxy.

    That cannot reach this machine's loopback, and must not see the unencrypted requests to it.
    """
    exempt = env.get("no_proxy") or env.get("NO_PROXY")
    if exempt == "*" or not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{LISTEN.host}" if exempt else LISTEN.host)


def _print(line: str) -> None:
    click.echo(f"turnfold: {line}", err=True)
