"""Tells whether a shell command reads, searches or changes files, and which."""

import re
from itertools import pairwise
from typing import Literal

from msgspec import Struct

Effect = Literal["read", "search", "edit", "write", "run"]

READERS = frozenset({"cat", "sed", "head", "tail", "nl", "less", "more", "bat", "type"})
SEARCHERS = frozenset({"rg", "grep", "egrep", "ag", "ack", "find", "fd"})
FILTERS = READERS | SEARCHERS | {"sort", "uniq", "cut", "wc"}
SCAN_CHARS = 2000

_WORD = re.compile(r"""\d?>&\d|\d?>>?|<<-?|&&|\|\|?|[;\n]|(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s;&|<>'"])+""")
_ASSIGNMENT = re.compile(r"\w+=")
_PROGRAM = re.compile(r"[\w.+-]{1,40}")
_FILE = re.compile(r"(?!-)(?![\d,;$p]+$)(?!/.*/[,p])[^$*]+")


class Command(Struct, frozen=True):
    effect: Effect
    program: str
    paths: tuple[str, ...] = ()


def understand(script: str) -> Command:
    stages = _stages(script[:SCAN_CHARS])
    if not stages:
        return Command("run", "")
    program = stages[0][0].rpartition("/")[2]
    program = program if _PROGRAM.fullmatch(program) else ""
    if written := tuple(path for stage in stages for path in _written(stage)):
        return Command("write" if program == "cat" and ">>" not in stages[0] else "edit", program, written)
    if all(stage[0] in READERS for stage in stages):
        paths = tuple(word for stage in stages for word in _operands(stage) if _FILE.fullmatch(word))
        return Command("read" if paths else "run", program, paths)
    if (program in SEARCHERS or stages[0][:2] == ["git", "grep"]) and all(s[0] in FILTERS for s in stages[1:]):
        return Command("search", program)
    return Command("run", program)


def _stages(script: str) -> list[list[str]]:
    """The words of each simple command up to a here-document's text, without `cd` and assignments."""
    stages: list[list[str]] = [[]]
    in_heredoc = False
    for found in _WORD.finditer(script):
        word = found[0]
        if word == "\n" and in_heredoc:
            break
        in_heredoc |= word.startswith("<<")
        if word in ("&&", "||", "|", ";", "\n"):
            stages.append([])
        elif stages[-1] or not _ASSIGNMENT.match(word):
            stages[-1].append(word.strip("'\"") or word)
    return [stage for stage in stages if stage and stage[0] != "cd" and not stage[0].startswith("#")]


def _operands(stage: list[str]) -> list[str]:
    end = next((index for index, word in enumerate(stage) if word.lstrip("12")[:1] in ("<", ">")), len(stage))
    return stage[1:end]


def _written(stage: list[str]) -> list[str]:
    operands = _operands(stage)
    if stage[0] in ("sed", "perl") and any(word.startswith(("-i", "-pi", "--in-place")) for word in operands):
        return operands[-1:]
    if stage[0] not in ("cat", "echo", "printf"):
        return []
    targets = (after for before, after in pairwise(stage) if before in (">", ">>"))
    return [target for target in targets if not target.startswith("/dev/")]
