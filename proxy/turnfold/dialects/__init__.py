"""The wire formats. A dialect holds its format and nothing else; dialects are never translated."""

from turnfold.dialects.base import Dialect
from turnfold.dialects.chat import Chat
from turnfold.dialects.messages import Messages
from turnfold.dialects.responses import Responses

CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES)}

__all__ = ["CHAT", "DIALECTS", "MESSAGES", "RESPONSES", "Dialect"]
