"""Knows what a call does, from its tool's name and its arguments."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct

from turnfold.engine import shell
from turnfold.engine.paths import normal_path
from turnfold.transcript import Part, remembered

ToolKind = Literal["read", "search", "run", "edit", "write", "plan", "skill", "ask", "other"]

# Names are compared in lower case, without an MCP server's prefix. Codex's `write_stdin` is no `run`,
# since each poll returns new output and so replaces no earlier one.
KNOWN_TOOLS: dict[ToolKind, str] = {
    "read": "read read_file read_lines read_around read_text_file read_many_files read_multiple_files view view_file "
    "open_file list_dir list_directory ls",
    "search": "grep glob grep_search search_text search_files search_file_content codebase_search file_search "
    "find_files find_definition find_references list_symbols",
    "run": "bash shell local_shell exec exec_command execute_bash execute_command run_command run_program "
    "run_shell_command run_terminal_cmd shell_command terminal python_interpreter evaluate check_types "
    "check_acceptance",
    "edit": "edit multiedit edit_file replace replace_in_file str_replace str_replace_editor file_editor "
    "str_replace_based_edit_tool text_editor apply_diff insert_content apply_patch notebookedit delete_file",
    "write": "write write_file write_to_file create_file make_document",
    "plan": "todowrite todo_write write_todos update_plan exitplanmode exit_plan_mode "
    "taskcreate taskupdate task_tracker",
    "skill": "skill read_skill load_skill activate_skill",
    "ask": "askuserquestion ask_user ask_user_question ask_followup_question question request_user_input "
    "attempt_completion",
}
# Tools that call another tool: the arguments that name it, and the one that holds its own.
WRAPPERS = {"tool_call": (["name"], "arguments"), "execute-tool": (["server_name", "tool_name"], "params")}
PATH_KEYS = ("path", "file_path", "filePath", "absolute_path", "target_file", "notebook_path", "file", "dir")
PATH_LIST_KEYS = ("paths", "files")
FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")
COMMAND_KEYS = ("command", "commands", "cmd", "argv")
QUERY_KEYS = ("pattern", "query", "regex", "symbol", "skill", "name")
# These do not change what a call returns.
COSMETIC_KEYS = frozenset({"description", "explanation", "justification", "security_risk", "timeout", "yield_time_ms"})
EDITOR_COMMANDS: dict[str, ToolKind] = {"view": "read", "create": "write", "write": "write"}

LONGEST_SUBJECT = 300
SCRIPT_CHARS = 100_000

OLD_TEXT_KEY = re.compile(r"old_?(?:str|string|text)", re.IGNORECASE)
_FILE_NAME = re.compile(r"[^:]*\.\w{1,8}")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (.+)$", re.MULTILINE)
_JS_STRING = "(?:" + "|".join(rf"{mark}([^{mark}\\]*(?:\\.[^{mark}\\]*)*){mark}" for mark in "\"'`") + ")"
_JS_COMMAND = re.compile(rf"""\bcmd["']?\s*:\s*{_JS_STRING}""", re.DOTALL)
_JS_ESCAPE = re.compile(r"\\(.)")


class Vocabulary:
    """The kinds of known tools, extended by the user's. Results of `exempt` tools are not rewritten."""

    def __init__(self, extra: Mapping[ToolKind, Iterable[str]] | None = None, exempt: Iterable[str] = ()) -> None:
        self._kinds = {name: kind for kind, names in KNOWN_TOOLS.items() for name in names.split()}
        self._kinds |= {name.lower(): kind for kind, names in (extra or {}).items() for name in names}
        self._exempt = [pattern.lower() for pattern in exempt]

    def kind(self, tool: str) -> ToolKind:
        return next((self._kinds[name] for name in _names(tool) if name in self._kinds), "other")

    def exempts(self, tool: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._exempt for name in _names(tool))


def _names(tool: str) -> tuple[str, str]:
    """With and without a prefix such as `mcp__files__`."""
    return tool.lower(), tool.lower().rpartition("__")[2]


class Use(Struct, frozen=True, eq=False):
    """What one call does."""

    tool: str
    kind: ToolKind = "other"
    key: str | None = None
    """Equal for the same request made again. None where the arguments cannot be read."""
    paths: tuple[str, ...] = ()
    label: str = ""
    """The file, command or query, for the model to read."""
    subject: str = ""
    """The file or program, which is all that a report may show."""
    arguments: Mapping[str, Any] = {}
    exempt: bool = False
    command: shell.Command | None = None
    """Set if the call goes through a shell, whatever it does there."""
    derived: dict[Hashable, Any] = {}


@remembered
def use_of(call: Part, tools: Vocabulary) -> Use:
    tool, arguments = _unwrapped(call.name, json_object(call.text))
    kind, exempt = tools.kind(tool), tools.exempts(tool) or tools.exempts(call.name)
    if arguments is None and kind in ("run", "edit"):
        arguments = _from_script(call.text)
    if arguments is None:
        return Use(tool, exempt=exempt)
    return describe_use(tool, kind, arguments, exempt=exempt)


def describe_use(tool: str, kind: ToolKind, arguments: Mapping[str, Any], *, exempt: bool = False) -> Use:
    paths, given = _named_files(arguments), _first(arguments, COMMAND_KEYS)
    label, command = "".join(paths[:1]), None
    if kind in ("run", "edit") and (patched := _patched_files(arguments)):
        kind, paths, label = "edit", patched, patched[0]
    elif kind == "run":
        command = shell.understand(given, _first(arguments, FOLDER_KEYS)) if given else None
        kind, paths, label = (command.effect, list(command.paths), given) if command else (kind, [], "")
    elif kind == "edit" or (kind == "other" and paths and any(map(OLD_TEXT_KEY.fullmatch, arguments))):
        kind = EDITOR_COMMANDS.get(given, "edit")
    elif kind in ("search", "skill"):
        label = _first(arguments, QUERY_KEYS)
    paths = list(filter(None, paths))
    subject = _subject(kind, "".join(paths[:1]), command, arguments)
    return Use(tool, kind, _key(tool, arguments), tuple(paths), label, subject, arguments, exempt, command)


def _named_files(arguments: Mapping[str, Any]) -> list[str]:
    if path := _first(arguments, PATH_KEYS):
        return [normal_path(path)]
    listed = (item for key in PATH_LIST_KEYS if isinstance(arguments.get(key), list) for item in arguments[key])
    paths = (_first(item, PATH_KEYS) if isinstance(item, dict) else item for item in listed)
    return [normal_path(path) for path in paths if isinstance(path, str)]


def _subject(kind: ToolKind, path: str, command: shell.Command | None, arguments: Mapping[str, Any]) -> str:
    """A URL may hold a key, and so may an unknown tool's path, or what is typed into a running program."""
    if command:
        return "" if str(arguments.get("is_input")).lower() == "true" else command.program
    path = path.partition("?")[0]
    is_url = ":/" in path[2:]
    return "" if is_url or (kind == "other" and not _FILE_NAME.fullmatch(path)) else path[:LONGEST_SUBJECT]


def _key(tool: str, arguments: Mapping[str, Any]) -> str | None:
    meant = {key: value for key, value in arguments.items() if key not in COSMETIC_KEYS}
    for key in PATH_KEYS:
        if isinstance(path := meant.get(key), str):
            meant[key] = normal_path(path) or path
    try:
        return f"{tool} {json.dumps(meant, sort_keys=True, ensure_ascii=False)}"
    except RecursionError:
        return None


def json_object(arguments: Any) -> dict[str, Any] | None:
    """Arguments as models write them: an object, or its JSON, in which line breaks may stand unescaped."""
    try:
        value = json.loads(arguments, strict=False) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _unwrapped(tool: str, arguments: dict[str, Any] | None) -> tuple[str, dict[str, Any] | None]:
    if tool in WRAPPERS and arguments:
        naming, inner = WRAPPERS[tool]
        if all(isinstance(arguments.get(key), str) for key in naming):
            return "__".join(arguments[key] for key in naming), json_object(arguments.get(inner))
    return tool, arguments


def _from_script(script: str) -> dict[str, Any] | None:
    """The arguments of a free-form call: a patch, or JavaScript that runs commands and applies patches."""
    if script.startswith("*** Begin Patch"):
        return {"input": script}
    if "tools." not in script:
        return None
    if "*** Begin Patch" in script:
        return {"input": script if "*** Begin Patch\n" in script else _unescaped(script)}
    commands = [_unescaped("".join(found)) for found in _JS_COMMAND.findall(script[:SCRIPT_CHARS])]
    return {"cmd": "\n".join(commands), "code": script}


def _unescaped(text: str) -> str:
    return _JS_ESCAPE.sub(lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), text)


def _patched_files(arguments: Mapping[str, Any]) -> list[str]:
    # In a list, such as `["apply_patch", patch]`, the patch comes last.
    values = (value[-1] if isinstance(value, list) and value else value for value in arguments.values())
    patches = (value for value in values if isinstance(value, str) and "*** Begin Patch" in value)
    return [normal_path(path) for patch in patches for path in _PATCHED_FILE.findall(patch)]


def _first(arguments: Mapping[str, Any], keys: Iterable[str]) -> str:
    for key in keys:
        value = arguments.get(key)
        if isinstance(value, list) and value:
            match value:
                case [_shell, "-c" | "-lc", script]:
                    return str(script)
            return " ".join(map(str, value))
        if isinstance(value, str) and value:
            return value
    return ""
