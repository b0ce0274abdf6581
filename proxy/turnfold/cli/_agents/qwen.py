"""Qwen Code. An entry of `modelProviders` overrides `--openai-base-url`, which overrides all else."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from turnfold.cli._agents import files
from turnfold.cli._agents.base import Agent, Launch
from turnfold.errors import ConfigError

OPTION = "--openai-base-url"
VARIABLE = "OPENAI_BASE_URL"


class QwenCode(Agent):
    def upstreams(self) -> dict[str, str]:
        self._refuse_listed_model()
        url = self.option(OPTION) or self._variable(VARIABLE)
        if url := url or files.text_at(self._settings, "security", "auth", "baseUrl"):
            return {OPTION: url}
        raise self.unknown_upstream(f"{VARIABLE} is not set")

    def settings_for(self, upstream: str) -> Sequence[str]:
        self._refuse_listed_model()
        return [OPTION]

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        return Launch(self.with_options(f"{OPTION}={proxies[OPTION]}/v1", replacing=OPTION))

    def _refuse_listed_model(self) -> None:
        """Only a file can override such an entry, and Qwen Code saves the URL of a chosen model in the user's own."""
        model = self.option("-m", "--model") or files.text_at(self._settings, "model", "name")
        model = model or self._variable("OPENAI_MODEL")
        providers = self._settings.get("modelProviders") or {}
        if any(files.text_at(entry, "id") == model for entries in providers.values() for entry in entries):
            raise ConfigError(
                f"qwen takes the base URL of {model!r} from modelProviders, which no option overrides; "
                "run `turnfold serve`, and put its URL in that entry's baseUrl"
            )

    def _variable(self, name: str) -> str:
        folders = [*files.upwards(), Path.home()]
        dotenvs = [folder / place for folder in folders for place in (".qwen/.env", ".env")]
        values = (files.read(file, files.dotenv).get(name) for file in dotenvs)
        return self.env.get(name) or next(filter(None, values), "") or files.text_at(self._settings, "env", name)

    @cached_property
    def _settings(self) -> files.Table:
        folders = (self.folder("QWEN_HOME", ".qwen"), Path(".qwen"))
        return files.merged(files.read(folder / "settings.json", files.commented_json) for folder in folders)
