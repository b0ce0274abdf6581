"""Real servers of a test's own, on loopback."""

import asyncio
import os
import shutil
import socket

import pytest


def installed(name):
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")


class Server:
    """Subclasses give the `command` that listens on `port` and keeps its files in `folder`."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.kill()

    async def start(self):
        log = self.folder / f"server-{self.port}.log"
        with log.open("wb") as output:
            self.process = await asyncio.create_subprocess_exec(*map(str, self.command()), stdout=output, stderr=output)
        async with asyncio.timeout(60):
            while not self._is_listening():
                assert self.process.returncode is None, log.read_text()
                await asyncio.sleep(0.01)

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class RedisServer(Server):
    password = "redis-secret"

    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def command(self):
        flags = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "requirepass": self.password, "save": ""}
        return [installed("redis-server"), *(word for name, value in flags.items() for word in (f"--{name}", value))]
