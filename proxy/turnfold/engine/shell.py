"""Tells whether a shell command reads, searches or changes files, and which."""

import re
from itertools import pairwise, takewhile
from typing import Literal

from msgspec import Struct

Effect = Literal["read", "search", "edit", "write", "run"]

READERS = frozenset({"cat", "sed", "head", "tail", "nl", "less", "more", "bat"})
SEARCHERS = frozenset({"rg", "grep", "egrep", "ag", "ack", "find", "fd"})
FILTERS = READERS | SEARCHERS | {"sort", "uniq", "cut", "wc"}
PRINTERS = frozenset({"cat", "echo", "printf"})
SCAN_CHARS = 2000

# shlex takes milliseconds for a long command, and refuses one whose quotes do not close.
_TOKEN = re.compile(
    r"""\#.* | \d?>&\d | \d?>>? | <<?-? | && | \|\|? | [;\n] | \\\n
      | (?: '[^']*'? | "(?:\\[\s\S]|[^"\\])*"? | \$\([^)]*\)? | `[^`]*`? | \\. | [^\s;&|<>'"\\] )+""",
    re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"\w+=")
_REDIRECTION = re.compile(r"\d?[<>]")
_PROGRAM = re.compile(r"[\w.+-]{1,40}")
_FILE = re.compile(r"(?![-+])(?!\d+$)[^$*`]+")


class Command(Struct, frozen=True):
    effect: Effect
    program: str
    paths: tuple[str, ...] = ()


class _Stage(Struct):
    """One program of a script, with its arguments and redirections."""

    words: list[str]
    is_piped: bool = False

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    @property
    def arguments(self) -> list[str]:
        return list(takewhile(lambda word: not _REDIRECTION.match(word), self.words[1:]))


def understand(script: str) -> Command:
    stages = _stages(script[:SCAN_CHARS])
    if not stages:
        return Command("run", "")
    first = stages[0]
    program = first.program if _PROGRAM.fullmatch(first.program) else ""
    if written := tuple(path for stage in stages for path in _written(stage)):
        return Command("write" if program == "cat" and ">" in first.words else "edit", program, written)
    if len(script) > SCAN_CHARS:
        return Command("run", program)
    if all(stage.program in READERS for stage in stages):
        paths = tuple(path for stage in stages for path in _files(stage))
        return Command("read" if paths else "run", program, paths)
    return Command("search" if all(map(_searches, stages)) else "run", program)


def _stages(script: str) -> list[_Stage]:
    """Up to a here-document's text, and without comments, assignments and `cd`."""
    stages = [_Stage([])]
    in_heredoc = False
    for token in _TOKEN.findall(script):
        if token == "\n" and in_heredoc:
            break
        in_heredoc |= token.startswith("<<")
        if token in ("&&", "||", "|", ";", "\n"):
            stages.append(_Stage([], is_piped=token == "|"))
        elif not token.startswith(("#", "\\\n")) and (stages[-1].words or not _ASSIGNMENT.match(token)):
            stages[-1].words.append(token)
    return [stage for stage in stages if stage.words and stage.program != "cd"]


def _searches(stage: _Stage) -> bool:
    """A reader only filters after a pipe. In `rg x && cat a.py` it prints a file, which is no list of hits."""
    return stage.program in (FILTERS if stage.is_piped else SEARCHERS) or stage.words[:2] == ["git", "grep"]


def _written(stage: _Stage) -> list[str]:
    if stage.program in ("sed", "perl"):
        in_place = any(word.startswith(("-i", "-pi", "--in-place")) for word in stage.arguments)
        return _files(stage) if in_place else []
    if stage.program not in PRINTERS:
        return []
    targets = (_unquoted(after) for before, after in pairwise(stage.words) if before in (">", ">>"))
    return [target for target in targets if not target.startswith("/dev/")]


def _files(stage: _Stage) -> list[str]:
    words = [word for word in map(_unquoted, stage.arguments) if word]
    if stage.program in ("sed", "perl"):
        words = _without_scripts(words)
    return [word for word in words if _FILE.fullmatch(word)]


def _without_scripts(words: list[str]) -> list[str]:
    """Each script follows `-e`. Without that, the first word that is no option is the script."""
    if "-e" in words:
        return [word for before, word in pairwise(["", *words]) if before != "-e"]
    return [word for word in words if not word.startswith("-")][1:]


def _unquoted(word: str) -> str:
    return word.strip("'\"")
