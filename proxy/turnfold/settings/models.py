"""The settings, as users write them. The configuration reference is generated from these models."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from yarl import URL

from turnfold.engine.sizes import Bytes, Tokens, parse_tokens
from turnfold.engine.strategy import Section


def _base_url(text: str) -> str:
    url = URL(text.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("expected a base URL, such as https://api.openai.com/v1")
    if url.user or url.password or url.query_string or url.fragment:
        raise ValueError("a base URL has no user, password or query; a key goes in `api_key`")
    return str(url).rstrip("/")


def _share_or_tokens(value: Any) -> float:
    try:
        share = float(value.removesuffix("%")) / 100 if str(value).endswith("%") else float(value)
    except (TypeError, ValueError):
        share = parse_tokens(value)
    if not (0 < share <= 0.9 or 100 <= share < float("inf")):
        raise ValueError("expected a share up to 0.9, such as 0.55, or a number of tokens, such as 20k")
    return share


def _listed(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _one_line(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not text or not (text.isascii() and text.isprintable()):
        raise ValueError("expected a key on one line")
    return SecretStr(text)


Key = Annotated[SecretStr, AfterValidator(_one_line)]
Names = Annotated[list[str], BeforeValidator(_listed)]
HomePath = Annotated[Path, AfterValidator(Path.expanduser)]


class Listen(Section):
    host: str = Field(default="127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(default=8787, ge=0, le=65535, description="The port. 0 takes a free one.")
    shutdown_timeout: float = Field(default=600, ge=0, description="Seconds that running streams get after SIGTERM.")


class Upstream(Section):
    url: Annotated[str, AfterValidator(_base_url)] = Field(
        description="The base URL that the client used before, `/v1` included."
    )
    api_key: Key | None = Field(
        default=None, description="The operator's key, sent in place of the caller's. Needs `access.client_keys`."
    )
    connect_timeout: float = Field(default=10, gt=0, description="Seconds to connect, before a 502.")
    read_timeout: float = Field(default=600, gt=0, description="Seconds of silence, before a 504.")


class Access(Section):
    client_keys: Annotated[list[Key], BeforeValidator(_listed)] = Field(
        default=[],
        description="The keys that callers present to use an upstream's `api_key`. A list, or joined by commas.",
    )
    admin_token: Key | None = Field(
        default=None, description="Opens the dashboard and the metrics from other machines."
    )
    identity_header: str | None = Field(
        default=None,
        description="A header, set by a gateway that you trust, that names the caller where tokens rotate.",
    )
    allowed_hosts: Names = Field(
        default=[], description="Further names under which clients reach the proxy. Globs work."
    )
    allowed_origins: Names = Field(
        default=[], description="Web pages that may use the proxy, such as `https://app.example`."
    )


class Media(Section):
    image: Tokens = Field(default=1600, description="The tokens counted for an image.")
    audio: Tokens = Field(default=4000, description="The tokens counted for a sound.")
    file: Tokens = Field(default=8000, description="The tokens counted for a file or a video.")


class Tools(Section):
    read: Names = Field(default=[], description="Tools that return a file.")
    search: Names = Field(default=[], description="Tools that return places to look.")
    run: Names = Field(default=[], description="Tools that run a command.")
    edit: Names = Field(default=[], description="Tools that change part of a file.")
    write: Names = Field(default=[], description="Tools that write a whole file.")
    plan: Names = Field(default=[], description="Tools that set a plan or a to-do list.")
    skill: Names = Field(default=[], description="Tools that return rules.")
    ask: Names = Field(default=[], description="Tools that return the person's answer.")
    exempt: Names = Field(
        default=[], description="Tools whose results no pass rewrites, and which a ledger keeps whole. Globs work."
    )


class ModelSettings(Section):
    upstream: str | None = Field(
        default=None, description="A name under `upstreams`. By default `default`, or the only one."
    )
    budget: Tokens | None = Field(default=None, description="The most input tokens that may go upstream.")
    context_window: Tokens | None = Field(default=None, description="The model's window. By default it is discovered.")
    tokens_ratio: float = Field(default=0.9, gt=0, le=1, description="The share of a window that becomes the budget.")
    strategy: str = Field(
        default="auto",
        description="`auto`, `structural`, `trim`, `summarize`, an entry point's name or `package.module:Name`.",
    )
    options: Annotated[dict[str, Any], BeforeValidator(lambda given: given or {})] = Field(
        default={}, description="The strategy's own options."
    )
    compact_to: Annotated[float, BeforeValidator(_share_or_tokens)] = Field(
        default=0.55,
        description="What a fold aims for: a share of the room that head and offer leave, or a size in tokens.",
    )
    counter: str = Field(
        default="o200k",
        description="`o200k`, `cl100k`, `chars`, `chars:3.5`, `huggingface:NAME_OR_FILE` or `package.module:function`.",
    )
    calibrate: bool = Field(default=True, description="Learn the provider's count from the `usage` of its replies.")
    strategy_timeout: float = Field(
        default=10, gt=0, description="Seconds after which a custom strategy is switched off."
    )
    media: Media = Media()
    tools: Tools = Tools()


class State(Section):
    dir: HomePath | None = Field(
        default=None, description="The folder of the SQLite store. By default the platform's own."
    )
    redis_url: SecretStr | None = Field(default=None, description="A Redis or Valkey server, in place of SQLite.")
    max_size: Bytes = Field(default=64 * 2**20, description="The size at which SQLite forgets its oldest entries.")
    max_age_days: float = Field(default=30, gt=0, description="The age at which an entry is forgotten.")


class Reports(Section):
    file: HomePath | None = Field(default=None, description="A file for JSON lines, in place of standard error.")
    capture_dir: HomePath | None = Field(
        default=None, description="A folder for requests as received and as sent. They hold message text."
    )


class Limits(Section):
    max_body: Bytes = Field(default=64 * 2**20, description="The largest request body, after decompression.")
    max_buffered: Bytes = Field(default=512 * 2**20, description="The request bodies held at once, before a 503.")
    cache: Bytes = Field(default=128 * 2**20, description="The memory for messages that are already counted.")


class Settings(Section):
    listen: Listen = Listen()
    upstreams: dict[str, Upstream] = Field(default={}, description="The providers, by a name of your choice.")
    access: Access = Access()
    defaults: ModelSettings = ModelSettings()
    models: dict[str, ModelSettings] = Field(
        default={}, description="Overrides of `defaults`, by exact name or else the first glob that matches."
    )
    state: State = State()
    reports: Reports = Reports()
    limits: Limits = Limits()
    shadow: bool = Field(
        default=False, description="Forward every request untouched, and report what would have happened."
    )

    @model_validator(mode="after")
    def _operator_keys_are_guarded(self) -> Self:
        for name, upstream in self.upstreams.items():
            if upstream.api_key and not self.access.client_keys:
                raise ValueError(
                    f"upstreams.{name}.api_key would let anyone who reaches the proxy spend it; set access.client_keys"
                )
        return self
