"""Reads the YAML file, lays the flags over it, and says where in the file a problem stands."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import yaml
from pydantic import BaseModel, ValidationError

from turnfold.errors import ConfigError
from turnfold.settings.models import Listen, ModelSettings, Settings, State, Upstream
from turnfold.settings.policy import Policies, default_upstream
from turnfold.settings.problems import BadSetting, KeyPath, from_validation, worded

Model = TypeVar("Model", bound=BaseModel)

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")


class Flags(TypedDict, total=False):
    """What the command line can override. None leaves the file's value."""

    upstream: str | None
    host: str | None
    port: int | None
    budget: str | int | None
    strategy: str | None
    state_dir: Path | None
    shadow: bool | None


def load(file: Path | None = None, **flags: Unpack[Flags]) -> Policies:
    """Raises ConfigError with a message that is ready to print."""
    if file is None:
        return Policies(_with_flags(Settings(), flags))
    root, given = _read(file)
    with _located(file, root):
        settings = validated(Settings, _expanded(given, ()))
    settings = _with_flags(settings, flags)
    with _located(file, root):
        return Policies(settings)


def validated(model: type[Model], given: Any) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        raise from_validation(failure, model) from None


def _read(file: Path) -> tuple[yaml.Node | None, Any]:
    try:
        source = file.read_bytes()
        root = yaml.compose(source, yaml.SafeLoader)
        _refuse_duplicates(file, root)
        return root, yaml.safe_load(source)
    except OSError as fault:
        raise ConfigError(f"{file}: {fault.strerror}") from None
    except yaml.MarkedYAMLError as fault:
        line = fault.problem_mark.line + 1 if fault.problem_mark else 1
        hint = "; indent with spaces" if "'\\t'" in str(fault.problem) else ""
        hint = "; put quotes around a glob that starts with *" if "alias" in str(fault.context) else hint
        raise ConfigError(f"{file}:{line}: not valid YAML: {fault.problem}{hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: cannot be read as text; save it as UTF-8") from None
    except (RecursionError, ValueError) as fault:
        raise ConfigError(f"{file}: not valid YAML: {fault}") from None


def _refuse_duplicates(file: Path, node: yaml.Node | None, path: KeyPath = ()) -> None:
    lines: dict[str, int] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        name, line = str(key.value), key.start_mark.line + 1
        if name.lower() in lines:
            problem = f"duplicate key, first on line {lines[name.lower()]}; keep one of them"
            raise ConfigError(f"{file}:{line}: {worded((*path, name), problem)}")
        lines[name.lower()] = line
        _refuse_duplicates(file, value, (*path, name))


def _expanded(value: Any, path: KeyPath) -> Any:
    """Replace `${NAME}` with that environment variable. `$${NAME}` stands for itself. A key left empty is unset."""

    def variable(found: re.Match[str]) -> str:
        if not (found[1] or os.environ.get(found[2])):
            raise BadSetting((path, f"the environment variable {found[2]} is not set; export it first"))
        return found[0][1:] if found[1] else os.environ[found[2]]

    if isinstance(value, dict):
        is_name = len(path) == 1 and str(path[0]).lower() in ("models", "upstreams")
        return {str(key): _expanded(item, (*path, key)) for key, item in value.items() if item is not None or is_name}
    if isinstance(value, list):
        return [_expanded(item, (*path, index)) for index, item in enumerate(value)]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value


@contextmanager
def _located(file: Path, root: yaml.Node | None) -> Iterator[None]:
    try:
        yield
    except BadSetting as bad:
        lines = (f"{file}:{_line(root, path)}: {worded(path, text)}" for path, text in bad.problems)
        raise ConfigError("\n".join(lines)) from None


def _line(node: yaml.Node | None, path: KeyPath) -> int:
    line = 1
    for name in path:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        key, node = next((pair for pair in pairs if str(pair[0].value).lower() == str(name).lower()), (None, None))
        line = key.start_mark.line + 1 if key else line
    return line


def _with_flags(settings: Settings, flags: Flags) -> Settings:
    def overridden(section: Model, **given: Any) -> Model:
        given = {key: value for key, value in given.items() if value is not None}
        kept = {key: getattr(section, key) for key in section.model_fields_set}
        if "strategy" in given and given["strategy"] != kept.get("strategy", settings.defaults.strategy):
            kept.pop("options", None)
        return validated(type(section), kept | given)

    def with_policy(section: ModelSettings) -> ModelSettings:
        return overridden(section, budget=flags.get("budget"), strategy=flags.get("strategy"))

    upstreams = dict(settings.upstreams)
    listen: Listen = overridden(settings.listen, host=flags.get("host"), port=flags.get("port"))
    state: State = overridden(settings.state, dir=flags.get("state_dir"))
    if url := flags.get("upstream"):
        name = default_upstream(settings) or "default"
        upstreams[name] = (
            overridden(upstreams[name], url=url) if name in upstreams else validated(Upstream, {"url": url})
        )
    changes = {
        "listen": listen,
        "state": state,
        "upstreams": upstreams,
        "defaults": with_policy(settings.defaults),
        "models": {name: with_policy(section) for name, section in settings.models.items()},
        "shadow": flags.get("shadow") or settings.shadow,
    }
    return settings.model_copy(update=changes)
