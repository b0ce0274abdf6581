"""The settings, as users write them. The configuration reference is generated from these models."""

from typing import Any

from pydantic import ConfigDict, Field, model_validator

from turnfold.engine.strategy import Section
from turnfold.settings.values import (
    BaseUrl,
    HeaderName,
    HomePath,
    Host,
    Key,
    Keys,
    ModelPattern,
    Names,
    Origins,
    RedisUrl,
    Seconds,
    ShareOrTokens,
    Threshold,
    WorkingBudget,
)
from turnfold.tokens import MediaCosts
from turnfold.units import Bytes, Tokens

_DEFAULT_COSTS = MediaCosts()


class _Section(Section):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_take_their_default(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        with_default = {name for name, field in cls.model_fields.items() if field.default is not None}
        return {key: value for key, value in given.items() if value is not None or key.lower() not in with_default}


class Listen(_Section):
    """Where the proxy listens, and how it stops."""

    host: Host = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8787, ge=0, le=65535, description="The port. 0 takes a free one.")
    shutdown_timeout: Seconds = Field(default=600, ge=0, description="Seconds that running streams get after SIGTERM.")


class Upstream(_Section):
    """One provider."""

    url: BaseUrl = Field(description="The base URL that the client used before, `/v1` included.")
    api_key: Key | None = Field(
        default=None, description="The operator's key, sent in place of the caller's. Needs `access.client_keys`."
    )
    connect_timeout: Seconds = Field(default=10, gt=0, description="Seconds to connect, before a 502.")
    read_timeout: Seconds = Field(default=600, gt=0, description="Seconds of silence, before a 504.")


class Access(_Section):
    """Who may use the proxy, its keys and its dashboard."""

    client_keys: Keys = Field(
        default=[],
        description="The keys that callers present to use an upstream's `api_key`.",
    )
    admin_token: Key | None = Field(
        default=None, description="Guards the dashboard and the metrics, and opens them to other machines."
    )
    identity_header: HeaderName | None = Field(
        default=None,
        description="A header, set by a gateway that you trust, that names the caller where tokens rotate.",
    )
    single_caller: bool = Field(
        default=False,
        description="All requests come from one person, whatever their key. Always so under `turnfold run`.",
    )
    allowed_hosts: Names = Field(
        default=[], description="Further names under which clients reach the proxy. Globs work."
    )
    allowed_origins: Origins = Field(
        default=[], description="Web pages that may use the proxy, such as `https://app.example`."
    )


class Media(_Section):
    """What is counted for parts that are not text."""

    image: Tokens = Field(default=_DEFAULT_COSTS.image, description="The tokens counted for an image.")
    audio: Tokens = Field(default=_DEFAULT_COSTS.audio, description="The tokens counted for a sound.")
    file: Tokens = Field(default=_DEFAULT_COSTS.file, description="The tokens counted for a file or a video.")


class Tools(_Section):
    """Further names of tools, by what they do."""

    read: Names = Field(default=[], description="Tools that return a file.")
    search: Names = Field(default=[], description="Tools that return places to look.")
    run: Names = Field(default=[], description="Tools that run a command.")
    edit: Names = Field(default=[], description="Tools that change part of a file.")
    write: Names = Field(default=[], description="Tools that write a whole file.")
    plan: Names = Field(default=[], description="Tools that set a plan or a to-do list.")
    skill: Names = Field(default=[], description="Tools that return rules.")
    ask: Names = Field(default=[], description="Tools that return the person's answer.")
    agent: Names = Field(default=[], description="Tools that return a sub-agent's report.")
    exempt: Names = Field(
        default=[],
        description="Tools whose results no pass rewrites, and which a ledger keeps whole if they fit. Globs work.",
    )


class ModelSettings(_Section):
    """How a model's requests are routed, counted and folded."""

    upstream: str | None = Field(
        default=None, description="A name under `upstreams`. By default `default`, or the only one."
    )
    budget: Tokens | None = Field(default=None, description="The most input tokens that may go upstream.")
    context_window: Tokens | None = Field(default=None, description="The model's window. By default it is discovered.")
    tokens_ratio: float = Field(default=0.9, gt=0, le=1, description="The share of a window that becomes the budget.")
    working_budget: WorkingBudget = Field(
        default="off",
        description="The history past which a fold pays, or `auto`. It makes `summarize` the default strategy.",
    )
    working_target: Tokens | None = Field(
        default=None, description="The history that a fold leaves under a [working budget](budgets.md#working-budget)."
    )
    agent_threshold: Threshold | None = Field(
        default=None,
        description="Where the agent compacts by itself, in tokens or as a share of the window. `auto` stays below it.",
    )
    strategy: str = Field(
        default="auto",
        description="`auto`, `structural`, `trim`, `summarize`, an entry point's name or `package.module:Name`.",
    )
    options: dict[str, Any] = Field(default={}, description="The strategy's own options.")
    compact_to: ShareOrTokens = Field(
        default=0.55,
        description="What a fold aims for: a share of the room that head and offer leave, or a size in tokens.",
    )
    shrink_tools: bool = Field(
        default=True, description="Shrink the [tool definitions](tools.md) when they crowd out the history."
    )
    shrink_tools_except: Names = Field(default=[], description="Tools whose definitions never shrink. Globs work.")
    counter: str = Field(
        default="o200k",
        description="`o200k`, `cl100k`, `chars`, `chars:3.5`, `huggingface:NAME_OR_FILE` or `package.module:function`.",
    )
    calibrate: bool = Field(default=True, description="Learn the provider's count from the `usage` of its replies.")
    strategy_timeout: Seconds = Field(
        default=10, gt=0, description="Seconds after which a custom strategy is switched off."
    )
    media: Media = Media()
    tools: Tools = Tools()

    @property
    def has_working_budget(self) -> bool:
        return self.working_budget != "off"

    @property
    def strategy_in_force(self) -> str:
        """The strategy that is named, or else the default, which a working budget changes."""
        return "summarize" if self.has_working_budget and "strategy" not in self.model_fields_set else self.strategy


class State(_Section):
    """Where folds and learned limits are stored."""

    dir: HomePath | None = Field(
        default=None, description="The folder of the SQLite store. By default the platform's own."
    )
    redis_url: RedisUrl | None = Field(default=None, description="A Redis or Valkey server, in place of SQLite.")
    max_size: Bytes = Field(default=64 * 2**20, description="The size at which SQLite forgets its oldest entries.")
    max_age_days: float = Field(default=30, gt=0, le=36500, description="The age at which an entry is forgotten.")


class Reports(_Section):
    """Where reports and captured requests are written."""

    file: HomePath | None = Field(
        default=None, description="A file that takes the reports as JSON lines, in place of standard error."
    )
    capture_dir: HomePath | None = Field(
        default=None, description="A folder for requests as received and as sent. They hold message text."
    )
    allow_show: bool = Field(
        default=False,
        description="Hold each conversation's last request in memory, for [`turnfold show`](show.md). On under `run`.",
    )


class MemoryLimits(_Section):
    """The caps on what the proxy holds in memory."""

    max_body: Bytes = Field(default=384 * 2**20, description="The largest request body, after decompression.")
    max_buffered: Bytes = Field(
        default=256 * 2**20, description="The request bodies held at once, before others queue."
    )
    cache: Bytes = Field(default=128 * 2**20, description="The memory for histories that are already counted.")


class Settings(_Section):
    """The whole file."""

    listen: Listen = Listen()
    upstreams: dict[str, Upstream] = Field(default={}, description="The providers, by a name of your choice.")
    access: Access = Access()
    defaults: ModelSettings = ModelSettings()
    models: dict[ModelPattern, ModelSettings] = Field(
        default={}, description="Overrides of `defaults`, by exact name or else the first glob that matches."
    )
    state: State = State()
    reports: Reports = Reports()
    limits: MemoryLimits = MemoryLimits()
    shadow: bool = Field(
        default=False, description="Forward every request untouched, and report what would have happened."
    )
