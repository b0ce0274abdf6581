"""What `turnfold run` has to know of an agent."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from shutil import which
from tempfile import TemporaryFile
from typing import ClassVar

from turnfold.dashboard.baseline import SUMMARY_TOKENS
from turnfold.errors import ConfigError
from turnfold.settings.models import Listen

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
CHATGPT = "https://chatgpt.com/backend-api/codex"
OPENROUTER = "https://openrouter.ai/api/v1"
SUBCOMMAND_SECONDS = 60


@dataclass(frozen=True)
class Launch:
    """The command and the environment with which an agent is started."""

    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the user's environment."""


@dataclass(frozen=True)
class AgentCompaction:
    """How an agent compacts its history when it runs alone."""

    threshold: float | None
    """A number of tokens, or a share of the window. None where the user has switched it off."""
    keeps: int = SUMMARY_TOKENS
    """The tokens of history that are left afterwards."""


def as_variables(proxy_urls: Mapping[str, str]) -> dict[str, str]:
    """Return the URLs as environment variables. Anthropic's clients add `/v1` themselves."""
    return {name: url.removesuffix("/v1") if name.startswith("ANTHROPIC") else url for name, url in proxy_urls.items()}


class Launcher(ABC):
    """Finds an agent's providers, and starts the agent with proxies in their place.

    A *setting* names one of the places from which the agent takes a base URL.
    """

    session_header: ClassVar[str] = ""
    """The request header that holds the id by which the agent resumes a conversation."""
    compact_input: ClassVar[str] = ""
    """What the user has to type after `compact_command`, where that can only open the conversation."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self.command, self.env = command, env
        self._options_end = command.index("--") if "--" in command else len(command)

    @abstractmethod
    def upstreams(self) -> dict[str, str]:
        """The base URL that the agent would use, by setting. Raises ConfigError where it would have to guess."""

    @abstractmethod
    def settings_for(self, upstream: str) -> Sequence[str]:
        """The settings that an upstream named by the user stands in for."""

    @abstractmethod
    def launch(self, proxy_urls: Mapping[str, str], scratch: Path) -> Launch:
        """Point each setting at the base URL of its proxy. `scratch` is a private folder that lasts for the run."""

    def compaction(self, setting: str) -> AgentCompaction | None:
        """The agent's own compaction with this provider, which `run` takes over. None keeps the defaults of `serve`."""
        return None

    def other_settings(self) -> Collection[str]:
        """The further providers to which the person can switch. Unless all have a proxy, nothing is switched off."""
        return ()

    def taken_over(self, launch: Launch, scratch: Path) -> Launch:
        """Switch off what the agent does to its history whatever the usage. It is called only if turnfold folds."""
        return launch

    def compact_command(self, session: str) -> Sequence[str]:
        """The command that makes the agent compact a conversation, if it has one. `session` may be empty."""
        return ()

    def unknown_upstream(self, reason: str) -> ConfigError:
        """Return the error that asks the user to name the provider."""
        return ConfigError(f"cannot tell which provider {self.command[0]} uses: {reason}. Name it with --upstream URL")

    def no_way_in(self, reason: str, place: str) -> ConfigError:
        """Return the error that gives the recipe for `serve`, whose URL belongs in `place`."""
        recipe = f"Run `turnfold serve --upstream URL`, and put http://127.0.0.1:{Listen().port}/v1 in {place}"
        return ConfigError(f"cannot point {self.command[0]} at a proxy for one run: {reason}. {recipe}")

    def options(self, *names: str) -> list[str]:
        """The values that the command line gives to an option, in order."""
        args = self.command[1 : self._options_end]
        values = []
        for arg, following in pairwise([*args, ""]):
            for name in names:
                joined = f"{name}=" if name.startswith("--") else name
                if arg == name:
                    values.append(following)
                elif arg.startswith(joined):
                    values.append(arg.removeprefix(name).removeprefix("="))
        return values

    def option(self, *names: str) -> str:
        """The last value that the command line gives to an option, or an empty text."""
        return (self.options(*names) or [""])[-1]

    def repeated(self, *names: str) -> list[str]:
        """The values that the command line gives to an option, as arguments for another command."""
        return [arg for value in self.options(*names) for arg in (names[0], value)]

    def with_options(self, *args: str, replacing: str | None = None) -> list[str]:
        """The command with further options. They come last, so that they override the user's own."""
        kept = []
        for previous, arg in pairwise(["", *self.command[: self._options_end]]):
            is_replaced = replacing in (previous, arg.partition("=")[0])
            if not is_replaced:
                kept.append(arg)
        return [*kept, *args, *self.command[self._options_end :]]

    def folder(self, variable: str, in_home: str) -> Path:
        """The folder that an environment variable names, or else `in_home` in the home folder."""
        return Path(self.env.get(variable) or Path.home() / in_home)

    def run_subcommand(self, *args: str, cwd: Path | None = None, given: str = "") -> tuple[str, str]:
        """Run one of the agent's own commands with `given` as its input, and return its output and its errors."""
        program = Path(which(self.command[0]) or self.command[0]).absolute()
        # Node and Bun can exit before a pipe has taken all of a long output.
        with TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
            try:
                process = subprocess.run(
                    [program, *args],
                    cwd=cwd,
                    input=given.encode(),
                    stdout=output,
                    stderr=subprocess.PIPE,
                    timeout=SUBCOMMAND_SECONDS,
                )
            except (OSError, subprocess.TimeoutExpired):
                raise self.unknown_upstream(f"its command `{' '.join(args)}` gave no answer") from None
            output.seek(0)
            return output.read(), process.stderr.decode(errors="replace")
