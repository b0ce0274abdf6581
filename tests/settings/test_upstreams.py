import os

from tests.support.conversations import Conversation
from tests.support.proxy import proxy_process

FILE = """\
upstreams:
  default:
    url: ${FIRST}
  local:
    url: ${SECOND}
    api_key: ${OPERATOR_KEY}
access:
  client_keys: [member]
defaults: {budget: 100k}
models:
  qwen*: {upstream: local, budget: 3k, strategy: trim}
"""


async def test_the_model_chooses_the_upstream_the_key_and_the_policy(provider, other_provider, tmp_path):
    file, log = tmp_path / "turnfold.yaml", tmp_path / "log"
    file.write_text(FILE)
    env = os.environ | {"FIRST": provider.url, "SECOND": other_provider.url, "OPERATOR_KEY": "sk-operator"}
    cloud, local = (Conversation(model=model).reads(12).request() for model in ("gpt-4o", "Qwen3-8B"))

    async with proxy_process("--config", file, log=log, env=env) as (_, client):
        replies = [
            await client.send(cloud, key="sk-own"),
            await client.send(local, key="member"),
            await client.send(local, key="sk-own"),
        ]

    assert [(reply.status, reply.headers.get("X-Turnfold-Strategy")) for reply in replies] == [
        (200, None),
        (200, "trim"),
        (401, None),
    ]
    assert [(seen.json, seen.headers["Authorization"]) for seen in provider.posts] == [(cloud, "Bearer sk-own")]
    assert [(seen.json["model"], seen.headers["Authorization"]) for seen in other_provider.posts] == [
        ("Qwen3-8B", "Bearer sk-operator")
    ]
    assert "sk-" not in log.read_text()
