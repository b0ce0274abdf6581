"""Knows what a call does, from its tool's name and its arguments."""

import json
import posixpath
import re
from collections.abc import Hashable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct

from turnfold.engine import shell
from turnfold.transcript import Part, remembered

ToolKind = Literal["read", "search", "run", "edit", "write", "plan", "skill", "ask", "other"]

# Names are compared in lower case, without an MCP server's prefix.
KNOWN_TOOLS: dict[ToolKind, str] = {
    "read": "read read_file read_lines read_around read_text_file view view_file open_file list_dir list_directory ls",
    "search": "grep glob grep_search search_text search_files search_file_content codebase_search file_search "
    "find_files find_definition find_references list_symbols",
    "run": "bash shell local_shell exec exec_command execute_bash execute_command run_command run_program "
    "run_shell_command run_terminal_cmd shell_command terminal evaluate check_types check_acceptance",
    "edit": "edit multiedit edit_file replace replace_in_file str_replace str_replace_editor file_editor "
    "str_replace_based_edit_tool apply_patch notebookedit delete_file",
    "write": "write write_file write_to_file create_file make_document",
    "plan": "todowrite todo_write write_todos update_plan exitplanmode exit_plan_mode "
    "taskcreate taskupdate task_tracker",
    "skill": "skill read_skill load_skill activate_skill",
    "ask": "askuserquestion ask_user ask_user_question ask_followup_question question request_user_input",
}
PATH_KEYS = ("path", "file_path", "filePath", "absolute_path", "target_file", "notebook_path", "file", "dir")
COMMAND_KEYS = ("command", "commands", "cmd", "argv")
QUERY_KEYS = ("pattern", "query", "regex", "symbol", "skill", "name")
# These do not change what a call returns.
COSMETIC_KEYS = frozenset({"description", "explanation", "justification", "security_risk", "timeout", "yield_time_ms"})
EDITOR_COMMANDS: dict[str, ToolKind] = {"view": "read", "create": "write"}

_PATCHED_FILE = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (.+)$", re.MULTILINE)
_JS_STRING = r"""(?:"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|`((?:\\.|[^`\\])*)`)"""
_JS_COMMAND = re.compile(rf"""\bcmd["']?\s*:\s*{_JS_STRING}""", re.DOTALL)
_JS_ESCAPE = re.compile(r"\\(.)")


class Vocabulary:
    """The kinds of known tools, extended by the user's. Results of `exempt` tools are not rewritten."""

    def __init__(self, extra: Mapping[ToolKind, Iterable[str]] | None = None, exempt: Iterable[str] = ()) -> None:
        self._kinds = {name: kind for kind, names in KNOWN_TOOLS.items() for name in names.split()}
        self._kinds |= {name.lower(): kind for kind, names in (extra or {}).items() for name in names}
        self._exempt = [pattern.lower() for pattern in exempt]

    def kind(self, tool: str) -> ToolKind:
        name = tool.lower()
        return self._kinds.get(name) or self._kinds.get(name.rpartition("__")[2], "other")

    def exempts(self, tool: str) -> bool:
        return any(fnmatchcase(tool.lower(), pattern) for pattern in self._exempt)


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
    derived: dict[Hashable, Any] = {}


@remembered
def use_of(call: Part, tools: Vocabulary) -> Use:
    tool, arguments = call.name, _parsed(call.text)
    if tool == "tool_call" and arguments and isinstance(arguments.get("name"), str):
        # A deferred tool, called through a wrapper.
        tool, arguments = arguments["name"], _parsed(arguments.get("arguments"))
    kind = tools.kind(tool)
    if arguments is None and kind in ("run", "edit"):
        arguments = _from_script(call.text)
    if arguments is None:
        return Use(tool, exempt=tools.exempts(tool))
    return describe_use(tool, kind, arguments, exempt=tools.exempts(tool))


def describe_use(tool: str, kind: ToolKind, arguments: Mapping[str, Any], *, exempt: bool = False) -> Use:
    path, command = normal_path(_first(arguments, PATH_KEYS)), _first(arguments, COMMAND_KEYS)
    paths: tuple[str, ...] = (path,) if path else ()
    label = subject = path
    patched = [name for text in arguments.values() if isinstance(text, str) for name in _patched_files(text)]
    if patched and kind in ("run", "edit"):
        kind, paths = "edit", tuple(map(normal_path, patched))
        label = subject = paths[0]
    elif kind == "run":
        understood = shell.understand(command)
        kind, paths = understood.effect, tuple(map(normal_path, understood.paths))
        label, subject = command, understood.program
    elif kind == "edit":
        kind = EDITOR_COMMANDS.get(command, kind)
    elif kind in ("search", "skill"):
        label = _first(arguments, QUERY_KEYS)
    meant = {
        key: normal_path(value) if key in PATH_KEYS and isinstance(value, str) else value
        for key, value in arguments.items()
        if key not in COSMETIC_KEYS
    }
    key = f"{tool} {json.dumps(meant, sort_keys=True, ensure_ascii=False)}"
    return Use(tool, kind, key, paths, label, subject[:300], arguments, exempt)


def normal_path(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/")) if path.strip() else ""


def same_file(one: str, other: str) -> bool:
    """Whether two normal paths may name one file. An absolute path also answers to its relative forms."""
    if one.startswith("/") == other.startswith("/"):
        return one == other
    return one.endswith(f"/{other}") or other.endswith(f"/{one}")


def _parsed(arguments: Any) -> dict[str, Any] | None:
    try:
        value = json.loads(arguments or "{}", strict=False) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _from_script(script: str) -> dict[str, Any] | None:
    """The arguments of a free-form call: a patch, or JavaScript that runs commands and applies patches."""
    if script.startswith("*** Begin Patch"):
        return {"input": script}
    if "tools." not in script:
        return None
    if "*** Begin Patch" in script:
        return {"input": script if "*** Begin Patch\n" in script else _unescaped(script)}
    commands = [_unescaped("".join(found)) for found in _JS_COMMAND.findall(script)]
    return {"cmd": "\n".join(commands), "code": script}


def _unescaped(text: str) -> str:
    return _JS_ESCAPE.sub(lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), text)


def _patched_files(text: str) -> list[str]:
    return _PATCHED_FILE.findall(text) if "*** Begin Patch" in text else []


def _first(arguments: Mapping[str, Any], keys: Iterable[str]) -> str:
    for key in keys:
        value = arguments.get(key)
        if isinstance(value, list) and value:
            # `["bash", "-lc", script]` is the script.
            return str(value[2]) if value[1:2] in (["-lc"], ["-c"]) and len(value) == 3 else " ".join(map(str, value))
        if isinstance(value, str) and value:
            return value
    return ""
