"""A real llama-server on loopback. `.ci/llama` installs one, makes a model and prints the variables to set."""

import asyncio
import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest

WINDOW = 4096
# Unlike many a small model's own template, this one puts the offer and the calls into the prompt.
TEMPLATE = """\
{% if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or '' }}{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""


@dataclass
class Llama:
    origin: str
    model: str = "local"
    window: int = WINDOW

    @property
    def url(self):
        return f"{self.origin}/v1"


@pytest.fixture
def llama_command():
    model = os.environ.get("TURNFOLD_TEST_GGUF")
    server = os.environ.get("TURNFOLD_TEST_LLAMA_SERVER") or shutil.which("llama-server")
    if not model:
        pytest.skip("set TURNFOLD_TEST_GGUF to a GGUF model file; .ci/llama makes one")
    if not server:
        pytest.skip("put llama-server on PATH, or name it in TURNFOLD_TEST_LLAMA_SERVER")
    assert Path(model).is_file(), f"TURNFOLD_TEST_GGUF names no file: {model}"
    return [server, "--model", model]


@pytest.fixture
async def llama(llama_command, tmp_path):
    """A server of the test's own, so its prompt cache starts empty."""
    template, log, port = tmp_path / "template.jinja", tmp_path / "llama-server.log", _free_port()
    template.write_text(TEMPLATE)
    server = Llama(f"http://127.0.0.1:{port}")
    flags = ["--alias", server.model, "--ctx-size", WINDOW, "--parallel", 1, "--host", "127.0.0.1", "--port", port]
    flags += ["--jinja", "--chat-template-file", template, "--threads", os.environ.get("LLAMA_ARG_THREADS", 2)]
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(*llama_command, *map(str, flags), stdout=output, stderr=output)
    try:
        async with asyncio.timeout(120), aiohttp.ClientSession() as session:
            while not await _is_ready(session, server):
                assert process.returncode is None, log.read_text()
                await asyncio.sleep(0.1)
        yield server
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def _is_ready(session, server):
    try:
        async with session.get(f"{server.origin}/health") as reply:
            return reply.status == 200
    except aiohttp.ClientConnectionError:
        return False
