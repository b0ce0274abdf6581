"""OpenAI Responses."""

import re
from collections.abc import Mapping

from turnfold.dialects import rawjson
from turnfold.dialects.base import Dialect, Fields, Question, Usage, count_in, is_set
from turnfold.dialects.chat import ROLES
from turnfold.dialects.content import Json, opaque, read_call, read_content, read_result, string
from turnfold.errors import SummaryFailed, UnknownShape
from turnfold.transcript import Message, Part

SERVER_HELD = "the history is held by the provider"
OWN_COMPACTION = "this is the client's own compaction request"

# The provider runs these itself, and the item holds both the call and its outcome.
HOSTED_CALLS = frozenset({"web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"})
_COMPACTION_TURN = re.compile(r'"request_kind"\s*:\s*"compaction"')


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    history_field = "input"
    preamble_field = "instructions"
    offer_fields = ("tools", "text")
    output_fields = ("max_output_tokens",)
    text_type = "input_text"
    preludes = frozenset({"response.created", "response.queued", "response.in_progress"})

    def entries(self, history: bytes) -> list[bytes]:
        if history.startswith(b'"'):
            return [b'{"role":"user","content":%b}' % history]
        return rawjson.elements(history)

    def read(self, item: Json) -> Message:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            return Message(ROLES[item["role"]], tuple(read_content(item["content"], ("content",))))
        if kind == "item_reference":
            raise UnknownShape(SERVER_HELD)
        if kind == "compaction_trigger":
            raise UnknownShape(OWN_COMPACTION)
        if kind == "reasoning":
            written = [*(item.get("summary") or ()), *(item.get("content") or ())]
            text = "\n".join(string(block.get("text")) for block in written)
            return Message("assistant", (Part("reasoning", text, call_id=str(item.get("id"))),))
        if kind == "additional_tools":
            return Message("system", (Part("offer", opaque(item.get("tools")).text),), pin="message")
        if kind == "image_generation_call":
            return Message("assistant", (Part("media", name="image"),))
        if kind in HOSTED_CALLS:
            return Message("assistant", (opaque(item),))
        if kind.startswith(("tool_search_", "mcp_approval_")):
            # These change which tools the model has, so they stay, and with them their other half.
            role = "assistant" if kind.endswith(("_call", "_request")) else "tool"
            return Message(ROLES[role], (opaque(item),), pin="round")
        if kind.endswith("_output"):
            return Message("tool", tuple(_output(item)))
        if (kind.endswith("_call") and "call_id" in item) or kind == "program":
            return Message("assistant", (_call(kind, item),), waits=True)
        return Message("system", (opaque(item),), pin="message")

    def hands_off(self, fields: Fields, headers: Mapping[str, str]) -> str | None:
        if is_set(fields, "previous_response_id") or is_set(fields, "conversation"):
            return SERVER_HELD
        return OWN_COMPACTION if _COMPACTION_TURN.search(headers.get("x-codex-turn-metadata", "")) else None

    def usage(self, usage: Json) -> Usage:
        details = usage.get("input_tokens_details")
        return Usage(
            input=count_in(usage, "input_tokens"),
            output=count_in(usage, "output_tokens"),
            cache_read=count_in(details, "cached_tokens"),
            cache_write=count_in(details, "cache_write_tokens"),
        )

    def ask(self, question: Question) -> Json:
        return {
            "model": question.model,
            "instructions": question.instructions,
            "input": [{"role": "user", "content": question.text}],
            "max_output_tokens": question.max_tokens,
            "store": False,
        }

    def answer(self, reply: Json) -> str:
        if reply.get("status", "completed") != "completed":
            raise SummaryFailed("the summary was cut off")
        output = [self.read(item) for item in reply["output"]]
        if any(message.waits for message in output):
            raise SummaryFailed("the summariser called a tool")
        return "".join(message.text for message in output)


def _call(kind: str, item: Json) -> Part:
    given = (item[key] for key in ("arguments", "input", "action", "actions", "operation", "code") if key in item)
    return read_call(item.get("call_id"), item.get("name") or kind.removesuffix("_call"), next(given, None))


def _output(item: Json) -> list[Part]:
    call_id, output = item.get("call_id", item.get("id")), item.get("output")
    if item["type"] == "computer_call_output":
        return [Part("result", call_id=str(call_id)), Part("media", name="image")]
    if item["type"] == "shell_call_output":
        streams = [(index, name) for index in range(len(item["output"])) for name in ("stdout", "stderr")]
        text = "\n".join(string(item["output"][index].get(name)) for index, name in streams)
        paths = tuple(("output", *stream) for stream in streams)
        failed = any((run.get("outcome") or {}).get("exit_code") for run in item["output"])
        outcomes = opaque([run.get("outcome") for run in item["output"]])
        return [Part("result", text, call_id=str(call_id), failed=failed, paths=paths), outcomes]
    field = "result" if output is None and "result" in item else "output"
    return read_result(item.get(field), (field,), call_id, failed=item.get("status") == "failed")
