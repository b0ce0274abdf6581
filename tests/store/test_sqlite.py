"""The file on disk, alone and under several processes."""

import asyncio
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from turnfold.store.sqlite import FILE_NAME

WRITER = """
import asyncio, itertools, pathlib, sys
from turnfold.store.sqlite import SqliteBackend

async def write(folder, name):
    backend = SqliteBackend(pathlib.Path(folder), 2**26)
    for number in itertools.count():
        key = f"{name} {number}"
        await backend.put({key: key.encode() * 500}, 3600)
        print(key, flush=True)
        await asyncio.sleep(0.001)

asyncio.run(write(*sys.argv[1:]))
"""


def query(folder, statement):
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        return db.execute(statement).fetchall()


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


async def test_folder_and_files_are_the_owners_alone(open_store, folder):
    usual = os.umask(0)
    try:
        await open_store().put("key", b"value")
    finally:
        os.umask(usual)

    modes = {path.name: path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())}
    assert modes == {"state": 0o700, FILE_NAME: 0o600, f"{FILE_NAME}-wal": 0o600, f"{FILE_NAME}-shm": 0o600}


async def test_file_that_others_can_read_is_closed_to_them(open_store, folder):
    folder.mkdir()
    (folder / FILE_NAME).touch()
    (folder / FILE_NAME).chmod(0o644)

    await open_store().put("key", b"value")

    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}


async def test_size_is_bounded_across_processes_and_the_oldest_entries_go(open_store, folder):
    stores, largest = [open_store(max_size=10**6), open_store(max_size=10**6)], 0

    for number in range(400):
        await stores[number % 2].put(str(number), bytes(6000))
        largest = max(largest, sum(file.stat().st_size for file in folder.iterdir()))

    assert 800_000 < largest < 10**6 + 100_000
    assert await open_store().get("0", "399") == [b"", bytes(6000)]


async def test_file_shrinks_to_a_lower_limit(open_store, folder):
    large, small = open_store(), open_store(max_size=200_000)
    await asyncio.gather(*(large.put(str(number), bytes(6000)) for number in range(200)))
    await large.close()

    await small.put("key", b"value")
    await small.close()

    assert len(on_disk(folder)) < 200_000


async def test_expired_text_leaves_the_disk_with_the_next_write(open_store, folder):
    store = open_store()
    await store.backend.put({"old": b"private notes"}, 0.02)
    await asyncio.sleep(0.03)

    await store.put("new", b"value")
    await store.close()

    assert b"private notes" not in on_disk(folder)


async def test_file_of_a_newer_release_is_left_as_it_is(open_store, folder, caplog):
    store = open_store()
    await store.put("key", b"old")
    await store.close()
    assert query(folder, "PRAGMA user_version") == [(1,)]
    query(folder, "PRAGMA user_version = 2")
    before, store = on_disk(folder), open_store()

    await store.put("key", b"new")

    assert (await store.get("key"), on_disk(folder)) == ([b"new"], before)
    assert "its format 2 comes from a newer turnfold" in caplog.text


@pytest.mark.parametrize("start", [0, 4096])
async def test_corrupt_file_gives_way_to_a_working_one(open_store, folder, caplog, start):
    store = open_store()
    await store.put("lost", b"value")
    await store.close()
    intact = on_disk(folder)
    (folder / FILE_NAME).write_bytes(intact[:start].ljust(len(intact), b"x"))

    await open_store().put("key", b"value")

    assert await open_store().get("lost", "key") == [b"", b"value"]
    assert caplog.messages == [f"the store ({folder / FILE_NAME}) was corrupt, so an empty one takes its place"]


async def test_second_process_to_meet_the_corruption_spares_the_new_file(open_store, folder):
    one, other = open_store(), open_store()
    await one.put("lost", b"value")
    await other.get("connected")
    query(folder, "PRAGMA wal_checkpoint(TRUNCATE)")
    with (folder / FILE_NAME).open("r+b") as file:
        file.seek(4096)
        file.write(b"x" * 16_000)

    await one.put("first", b"1")
    await other.put("second", b"2")

    assert await open_store().get("first", "second") == [b"1", b"2"]


async def test_processes_killed_while_they_write_lose_nothing_that_was_saved(folder):
    async def write_until_killed(name, count):
        command = (sys.executable, "-c", WRITER, folder, name)
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        try:
            saved = [await process.stdout.readline() for _ in range(count)]
        finally:
            process.kill()
        return [line.strip().decode() for line in [*saved, *(await process.communicate())[0].splitlines()]]

    saved = await asyncio.gather(*(write_until_killed(name, 30 + 20 * n) for n, name in enumerate("abcd")))

    rows = dict(query(folder, "SELECT key, value FROM entries"))
    assert query(folder, "PRAGMA integrity_check") == [("ok",)]
    assert {key for keys in saved for key in keys} <= rows.keys()
    assert all(value == key.encode() * 500 for key, value in rows.items())


async def test_deleted_folder_is_made_again(open_store, folder):
    store = open_store()
    await store.put("before", b"1")
    shutil.rmtree(folder)

    await store.put("after", b"2")

    assert await open_store().get("before", "after") == [b"", b"2"]
