"""Runs a program as if the user had started it: same terminal, same signals, same exit code."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from turnfold.errors import ConfigError

FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
PASSED_ON = (*FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


async def run(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a program and return its exit code, or as a shell does 128 plus the number of the signal that ended it."""
    loop = asyncio.get_running_loop()

    def pass_on(number: signal.Signals) -> None:
        # The terminal signals the program too, and many agents quit on a second Ctrl-C.
        if not (number.name in FROM_KEYBOARD and _is_in_foreground()):
            child.send_signal(number)

    def defer(number: int, _: object) -> None:
        loop.call_soon_threadsafe(pass_on, signal.Signals(number))

    # A signal that is ignored, as under nohup, stays so for the program.
    numbers = [n for n in signal.Signals if n.name in PASSED_ON and signal.getsignal(n) is not signal.SIG_IGN]
    before = {number: signal.signal(number, defer) for number in numbers}
    try:
        child = _start(command, env)
        # The loop's own threads are few, and are for requests.
        with ThreadPoolExecutor(1) as waiter:
            code = await loop.run_in_executor(waiter, child.wait)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return code if code >= 0 else 128 - code


def _start(command: Sequence[str], env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    try:
        # What the shell has opened for the program, as with `<(...)`, stays open. The proxy's own files do not.
        return subprocess.Popen([shutil.which(command[0]) or command[0], *command[1:]], env=env, close_fds=False)
    except OSError as exc:
        raise ConfigError(f"cannot run {command[0]!r}: {exc.strerror}") from None


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path(os.ctermid()).open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
