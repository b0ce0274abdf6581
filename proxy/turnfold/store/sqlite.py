"""The default backend: one SQLite file, readable by its owner alone and safe for several processes."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

FILE_NAME = "turnfold.sqlite3"
SCHEMA_VERSION = 1
BUSY_SECONDS = 0.8
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires REAL NOT NULL);
CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
PRUNE_SHARE = 0.05
"""It prunes each time that this share of its size has been written."""

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class SqliteBackend:
    shared = False

    def __init__(self, folder: Path, max_size: int) -> None:
        self._file = folder / FILE_NAME
        self.name = str(self._file)
        self._max_size = max_size
        self._unpruned = max_size
        self._thread = ThreadPoolExecutor(1, "turnfold-store")
        self._connection: sqlite3.Connection | None = None

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        query = f"SELECT key, value FROM entries WHERE expires > ? AND key IN ({','.join('?' * len(keys))})"
        found = dict(await self._run(lambda db: db.execute(query, (time.time(), *keys)).fetchall()))
        return [found.get(key) for key in keys]

    async def put(self, key: str, value: bytes, seconds: float) -> None:
        def write(db: sqlite3.Connection) -> None:
            self._unpruned += len(value) + 200
            if self._unpruned > PRUNE_SHARE * self._max_size:
                self._prune(db)
            db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", (key, value, time.time() + seconds))

        await self._run(write)

    async def claim(self, key: str, seconds: float) -> bool:
        query = (
            "INSERT INTO entries VALUES (?, x'31', ?) "
            "ON CONFLICT (key) DO UPDATE SET expires = excluded.expires WHERE expires <= ?"
        )
        return await self._run(lambda db: db.execute(query, (key, time.time() + seconds, time.time())).rowcount == 1)

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._disconnect))
        self._thread.shutdown(wait=False)

    async def _run(self, job: Callable[[sqlite3.Connection], Result]) -> Result:
        return await asyncio.wrap_future(self._thread.submit(self._attempt, job))

    def _attempt(self, job: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            return job(self._connected())
        except sqlite3.DatabaseError as fault:
            self._disconnect()
            if getattr(fault, "sqlite_errorname", "") not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
        aside = self._file.replace(self._file.with_suffix(".corrupt"))
        log.warning("the store was corrupt; it is kept as %s, and a new one starts", aside)
        return job(self._connected())

    def _connected(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        # SQLite gives its journal files the mode of the database.
        self._file.touch(0o600)
        db = self._connection = sqlite3.connect(self._file, timeout=BUSY_SECONDS, isolation_level=None)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > SCHEMA_VERSION:
            raise sqlite3.DatabaseError(f"its format {version} comes from a newer turnfold")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        db.execute(f"PRAGMA wal_autocheckpoint = {min(1000, self._max_size // 40960 + 1)}")
        if version < SCHEMA_VERSION:
            db.executescript(SCHEMA)
        return db

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _prune(self, db: sqlite3.Connection) -> None:
        self._unpruned = 0
        db.execute("DELETE FROM entries WHERE expires <= ?", (time.time(),))
        used = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        oldest = "SELECT key FROM entries ORDER BY expires LIMIT (SELECT count(*) / 10 + 1 FROM entries)"
        while db.execute(used).fetchone()[0] > (1 - 2 * PRUNE_SHARE) * self._max_size:
            if not db.execute(f"DELETE FROM entries WHERE key IN ({oldest})").rowcount:
                break
