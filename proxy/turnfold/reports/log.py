"""Writes reports and warnings: readable lines on a terminal, JSON lines anywhere else."""

import json
import logging
import queue
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import Any

import msgspec

from turnfold.errors import ConfigError
from turnfold.reports.report import Report

BACKLOG = 10_000

log = logging.getLogger("turnfold")


def log_report(report: Report) -> None:
    if report.is_notable:
        log.info(report)


class _Readable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.msg, Report):
            lines = record.msg.lines()
        else:
            lines = [
                ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(),
                *_fault(record),
            ]
        return f"{self.formatTime(record, '%H:%M:%S')} " + "\n         ".join(lines)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        }
        if isinstance(record.msg, Report):
            fields |= {"event": "report", **msgspec.to_builtins(record.msg), "lines": record.msg.lines()}
        else:
            fields |= {
                "event": record.levelname.lower(),
                "message": "\n".join([record.getMessage(), *_fault(record)]),
            }
        return json.dumps(fields)


def _fault(record: logging.LogRecord) -> list[str]:
    """An exception's type and place. Its text may quote a request, and stays out."""
    kind, _, trace = record.exc_info or (None, None, None)
    frames = traceback.extract_tb(trace)[-3:]
    return [f"{kind.__name__} at {', '.join(f'{Path(at.filename).name}:{at.lineno}' for at in frames)}"] if kind else []


class _Backlog(QueueHandler):
    """Hands records to the writing thread. If the reader of the log stalls, lines are lost and requests go on."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self.enqueue(record)


class _Output(logging.StreamHandler[Any]):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk or a closed pipe loses the line. The default would print a traceback for each."""


@contextmanager
def logging_to(file: Path | None) -> Iterator[None]:
    """Send all logging to `file`, or to standard error, from a thread of its own."""
    try:
        if file:
            file.touch(0o600)
        stream = file.open("a") if file else sys.stderr
    except OSError as fault:
        raise ConfigError(f"reports.file: cannot write to {file}: {fault.strerror}") from None
    output = _Output(stream)
    output.setFormatter(_Readable() if stream.isatty() else _JsonLines())
    records: queue.Queue[logging.LogRecord] = queue.Queue(BACKLOG)
    backlog, writer = _Backlog(records), QueueListener(records, output)
    logging.getLogger().addHandler(backlog)
    log.setLevel(logging.INFO)
    writer.start()
    try:
        yield
    finally:
        logging.getLogger().removeHandler(backlog)
        with suppress(queue.Full):
            writer.stop()
        if file:
            with suppress(OSError):
                stream.close()
