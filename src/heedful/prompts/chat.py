"""A prompt as OpenAI-style chat messages."""

from typing import Any

from heedful.records import Message, Prompt


def chat_messages(prompt: Prompt) -> list[dict[str, Any]]:
    return [_chat_message(message) for message in prompt.messages]


def _chat_message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.tool_calls:
        fields["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        fields["tool_call_id"] = message.tool_call_id
    if message.name:
        fields["name"] = message.name
    return fields
