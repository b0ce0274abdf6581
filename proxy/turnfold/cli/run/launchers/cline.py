"""Cline CLI. One file holds its base URLs, its keys and its logins."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from turnfold.cli.run.launchers import files
from turnfold.cli.run.launchers.base import ANTHROPIC, CHATGPT, OPENAI, OPENROUTER, AgentCompaction, Launch
from turnfold.cli.run.launchers.redirect import RedirectingLauncher
from turnfold.dashboard.baseline import SUMMARY_TOKENS

BUILT_IN = {
    "cline": "https://api.cline.bot/api/v1",
    "cline-pass": "https://api.cline.bot/api/v1",
    "anthropic": f"{ANTHROPIC}/v1",
    "openai-native": OPENAI,
    "openai-compatible": OPENAI,
    "openai-codex": CHATGPT,
    "openrouter": OPENROUTER,
}
THRESHOLD, RECENT = 0.9 * 0.9, 20_000
"""It compacts at nine tenths of its input limit, itself nine tenths of the window, and keeps its newest rounds."""


class ClineLauncher(RedirectingLauncher):
    """Has Cline's runtime, Bun, load the script."""

    def base_urls(self) -> dict[str, str]:
        if {"-z", "--zen"} & set(self.command):
            raise self.no_way_in("--zen runs the task in its background hub", "`cline auth --baseurl`")
        saved = files.read(self._providers_file, json.loads)
        chosen = self.option("-P", "--provider") or files.text_at(saved, "lastUsedProvider") or "cline"
        return {
            name: files.text_at(saved, "providers", name, "settings", "baseUrl") or BUILT_IN.get(name, "")
            for name in (chosen, *files.table_at(saved, "providers"))
        }

    def launch(self, proxy_urls: Mapping[str, str], scratch: Path) -> Launch:
        # Otherwise it hands the task to its hub, a process that outlives the run.
        return self.preloaded("BUN_OPTIONS", proxy_urls, scratch, CLINE_SESSION_BACKEND_MODE="local")

    def compaction(self, setting: str) -> AgentCompaction:
        return AgentCompaction(None if self.option("--compaction") == "off" else THRESHOLD, SUMMARY_TOKENS + RECENT)

    def other_settings(self) -> Collection[str]:
        return list(self._base_urls)[1:]

    def taken_over(self, launch: Launch, scratch: Path) -> Launch:
        """Cline measures its own history, whatever the usage that the provider reports."""
        if self.option("--compaction"):
            return launch
        return replace(launch, command=[self.command[0], "--compaction=off", *self.command[1:]])

    @property
    def _providers_file(self) -> Path:
        if isolated := self.option("--data-dir"):
            return Path(self.option("-c", "--cwd"), isolated, "settings/providers.json")
        home = Path(self.option("--config") or self.folder("CLINE_DIR", ".cline"))
        data = Path(self.env.get("CLINE_DATA_DIR") or home / "data")
        return Path(self.env.get("CLINE_PROVIDER_SETTINGS_PATH") or data / "settings/providers.json")
