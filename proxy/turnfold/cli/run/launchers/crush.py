"""Crush. Only the weakest of its settings files can be replaced for a run, since it never writes to that one."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from turnfold.cli.run.launchers import files
from turnfold.cli.run.launchers.base import ANTHROPIC, OPENAI, AgentCompaction, Launch, Launcher
from turnfold.dialects.content import value_at

NAME = "crush.json"
# For each provider of its catalogue: the variable of its key, that of its base URL, and the default.
BUILT_IN = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_API_ENDPOINT", ANTHROPIC),
    "openai": ("OPENAI_API_KEY", "OPENAI_API_ENDPOINT", OPENAI),
}
FIXED_URL = "openrouter"
"""For this provider Crush ignores `base_url`."""
THRESHOLD_SHARE = 0.8
LARGE_WINDOW, RESERVE = 200_000, 20_000
"""Above this window it compacts this many tokens short of it."""

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


class CrushLauncher(Launcher):
    """Points Crush at the proxies with a copy of the user's global settings. A setting is a provider's id."""

    compact_input = "Ctrl+S for the conversation, then /summarize"

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        super().__init__(command, {**files.read_dotenv([Path(".env")], expand=True), **env})

    def upstreams(self) -> dict[str, str]:
        self._refuse_out_of_reach()
        with_key = [name for name, (key, _, _) in BUILT_IN.items() if self._variable(key)]
        urls = {name: self._url(name) for name in (self._chosen, *files.table_at(self._config, "providers"), *with_key)}
        found = {name: url for name, url in urls.items() if url and name not in self._overridden}
        if self._chosen in found or (found and not self._chosen):
            return found
        raise self.unknown_upstream(f"{NAME} gives no base_url for the provider of its model")

    def settings_for(self, upstream: str) -> Sequence[str]:
        self._refuse_out_of_reach()
        if not self._chosen:
            raise self.no_way_in("it has no model chosen yet", f"a provider's base_url in {NAME}")
        return [self._chosen]

    def launch(self, proxy_urls: Mapping[str, str], scratch: Path) -> Launch:
        for file in self._global_folder.absolute().glob("*"):
            if file.name != NAME:
                (scratch / file.name).symlink_to(file)
        providers = {name: {"base_url": url} for name, url in proxy_urls.items()}
        files.write_json(scratch / NAME, files.merged([self._global, {"providers": providers}]))
        return Launch(self.command, {"CRUSH_GLOBAL_CONFIG": str(scratch)})

    def compaction(self, setting: str) -> AgentCompaction:
        if value_at(self._config, "options", "disable_auto_summarize"):
            return AgentCompaction(None)
        models = value_at(self._config, "providers", setting, "models")
        windows = [files.number_at(model, "context_window") for model in models] if isinstance(models, list) else []
        window = min(windows, default=0)
        return AgentCompaction(window - RESERVE if window > LARGE_WINDOW else THRESHOLD_SHARE * (window or 1))

    def other_settings(self) -> Collection[str]:
        saved = files.table_at(self._config, "providers")
        return [name for name, own in saved.items() if not value_at(own, "disable")]

    def taken_over(self, launch: Launch, scratch: Path) -> Launch:
        """With some providers Crush counts cached tokens twice, and would summarise at half its threshold."""
        own = files.read(scratch / NAME, json.loads)
        files.write_json(scratch / NAME, files.merged([{"options": {"disable_auto_summarize": True}}, own]))
        return launch

    def compact_command(self, session: str) -> Sequence[str]:
        return [self.command[0], *self.repeated("--cwd", "-c"), *self.repeated("--data-dir", "-D")]

    def _url(self, provider: str) -> str:
        """A provider's base URL, or nothing where only Crush can tell, as from a login or the output of a command."""
        if value_at(self._config, "providers", provider, "oauth"):
            return ""
        _, variable, default = BUILT_IN.get(provider, ("", "", ""))
        written = files.text_at(self._config, "providers", provider, "base_url")
        url = _VARIABLE.sub(lambda found: self._variable(found[1] or found[2]) or "$", written)
        return "" if "$" in url else url or self._variable(variable) or default

    def _variable(self, name: str) -> str:
        return self.env.get(f"CRUSH_{name}") or self.env.get(name, "")

    @property
    def _overridden(self) -> list[str]:
        """The providers whose base URL the copy cannot change."""
        providers = files.table_at(self._stronger, "providers")
        return [name for name, own in providers.items() if files.text_at(own, "base_url")]

    def _refuse_out_of_reach(self) -> None:
        if self._chosen == FIXED_URL:
            raise self.no_way_in(f"its URL for {FIXED_URL} is fixed", "the base_url of a new openai-compat provider")
        for name in self._overridden:
            if self._chosen in (name, ""):
                reason = f"the base_url of {name!r} is set outside {self._global_folder / NAME}"
                raise self.no_way_in(reason, "that base_url")

    @cached_property
    def _chosen(self) -> str:
        """The provider of the model that it starts with, if that is known."""
        named = self.option("-m", "--model").partition("/")[0]
        is_provider = named in (*BUILT_IN, FIXED_URL) or named in files.table_at(self._config, "providers")
        return named if is_provider else files.text_at(self._config, "models", "large", "provider")

    @cached_property
    def _config(self) -> files.Table:
        return files.merged([self._global, self._stronger])

    @cached_property
    def _global(self) -> files.Table:
        return files.read(self._global_folder / NAME, json.loads)

    @property
    def _global_folder(self) -> Path:
        return Path(self.env.get("CRUSH_GLOBAL_CONFIG") or self.folder("XDG_CONFIG_HOME", ".config") / "crush")

    @cached_property
    def _stronger(self) -> files.Table:
        """The file in which Crush saves keys and choices, and the project's files."""
        data = Path(self.env.get("CRUSH_GLOBAL_DATA") or self.folder("XDG_DATA_HOME", ".local/share") / "crush")
        project = Path(self.option("-c", "--cwd")).resolve()
        own = [folder / name for folder in (*reversed(project.parents), project) for name in (f".{NAME}", NAME)]
        return files.merged(files.read(file, json.loads) for file in (data / NAME, *own))
