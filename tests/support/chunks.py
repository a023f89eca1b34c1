"""Pieces of a chat-completions stream."""

import json

DONE = b"data: [DONE]\n\n"


def event(**fields):
    head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return b"data: " + json.dumps(head | fields).encode() + b"\n\n"


def delta(finish=None, index=0, **fields):
    return event(choices=[{"index": index, "delta": fields, "finish_reason": finish}])


def counts(total):
    return {"prompt_tokens": 0, "completion_tokens": total, "total_tokens": total}


def usage(total):
    return event(choices=[], usage=counts(total))


def call(arguments=None, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])
