"""Sessions in each agent's format: a prompt, a tool call with its result, and an answer."""

import time
import uuid

from sessionctl.demo.builder import as_javascript, write
from sessionctl.model.units import iso

NAMES = ("qwen", "claude", "codex", "gemini", "pi")
QWEN_TMP = f".qwen/tmp/{'ab' * 32}"


def uid(number):
    return str(uuid.UUID(int=number * 0x1234567 << 96 & (1 << 128) - 1 | number, version=4))


def lines(records):
    return b"".join(as_javascript(record) + b"\n" for record in records)


def stamp(age):
    return iso(time.time() - age * 86_400)


def grow(path, text, age=0):
    """Append a record that every reader passes over, as an agent's next turn would."""
    record = {"type": "note", "text": text, "timestamp": stamp(age)}
    return write(path, path.read_bytes() + lines([record]), age)


class Agents:
    """Each method writes one transcript and returns its path. `more` records go at its end."""

    def __init__(self, home):
        self.home = home

    def file(self, relative, data=b"data", age=40):
        return write(
            self.home / relative, data if isinstance(data, bytes) else as_javascript(data), age
        )

    def qwen(self, name, age=40, prompt="Run it", result="all green", more=(), project="app"):
        def line(number, kind, *parts, **fields):
            head = {
                "uuid": f"{project}{number}",
                "timestamp": stamp(age),
                "cwd": f"/code/{project}",
            }
            return head | {"type": kind, "message": {"parts": list(parts)}} | fields

        records = [
            line(1, "user", {"text": prompt}, provenance="real_user"),
            line(2, "system", {"text": "BOOKKEEPING"}),
            line(3, "assistant", {"functionCall": {"name": "shell", "args": {"command": "make"}}}),
            line(
                4,
                "tool_result",
                {"functionResponse": {"name": "shell", "response": {"output": result}}},
            ),
            line(5, "assistant", {"text": "Done."}),
        ]
        return self.file(
            f".qwen/projects/-code-{project}/chats/{name}.jsonl", lines([*records, *more]), age
        )

    def claude(self, name, age=40, prompt="Run it", result="all green", more=(), project="app"):
        def line(number, kind, content):
            head = {
                "uuid": f"{project}{number}",
                "timestamp": stamp(age),
                "cwd": f"/code/{project}",
            }
            return head | {"type": kind, "message": {"role": kind, "content": content}}

        records = [
            {"type": "api-request-blob", "message": {"role": "user", "content": "BOOKKEEPING"}},
            line(1, "user", prompt),
            line(
                2,
                "assistant",
                [{"type": "tool_use", "name": "shell", "input": {"command": "make"}}],
            ),
            line(3, "user", [{"type": "tool_result", "content": result}]),
            line(4, "assistant", [{"type": "text", "text": "Done."}]),
            {"type": "cost-state"},
        ]
        return self.file(
            f".claude/projects/-code-{project}/{name}.jsonl", lines([*records, *more]), age
        )

    def codex(
        self,
        name,
        age=40,
        prompt="Run it",
        result="all green",
        more=(),
        project="app",
        first=0,
        **meta,
    ):
        def message(role, text):
            return "response_item", {
                "type": "message",
                "role": role,
                "content": [{"type": "input_text", "text": text}],
            }

        typed = {"type": "UserMessage", "content": [{"type": "text", "text": prompt}]}
        records = [
            ("session_meta", {"id": name, "cwd": f"/code/{project}", **meta}),
            message("user", "<environment_context>BOOKKEEPING</environment_context>"),
            message("user", prompt),
            ("event_msg", {"type": "item_completed", "item": typed}),
            (
                "response_item",
                {"type": "function_call", "name": "shell", "arguments": '{"command":"make"}'},
            ),
            ("response_item", {"type": "function_call_output", "output": result}),
            message("assistant", "Done."),
        ]
        numbered = [
            {"timestamp": stamp(age), "ordinal": ordinal, "type": kind, "payload": payload}
            for ordinal, (kind, payload) in enumerate(records, first)
        ]
        path = f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-{first:02}-{name}.jsonl"
        return self.file(path, lines([*numbered, *more]), age)

    def gemini(self, name, age=40, prompt="Run it", result="all green", more=(), project="app"):
        response = {
            "functionResponse": {"id": "c", "name": "shell", "response": {"output": result}}
        }
        call = {"id": "c", "name": "shell", "args": {"command": "make"}}
        records = [
            {"sessionId": name, "lastUpdated": stamp(age + 100)},
            {
                "id": "0",
                "type": "user",
                "content": [{"text": "<session_context>BOOKKEEPING</session_context>"}],
            },
            {"id": "1", "type": "user", "content": [{"text": prompt}]},
            {"id": "2", "type": "gemini", "content": "", "toolCalls": [call]},
            {
                "id": "2",
                "type": "gemini",
                "content": "",
                "toolCalls": [call | {"result": [response]}],
            },
            {"id": "3", "type": "user", "content": [response]},
            {"id": "4", "type": "gemini", "content": "Done."},
            {"$set": {"lastUpdated": stamp(age)}},
        ]
        self.file(f".gemini/tmp/{project}/.project_root", f"/code/{project}".encode())
        path = f".gemini/tmp/{project}/chats/session-2026-01-01T00-00-{name[:8]}.jsonl"
        return self.file(path, lines([*records, *more]), age)

    def pi(self, name, age=40, prompt="Run it", result="all green", more=(), project="app"):
        def line(role, content):
            return {
                "type": "message",
                "timestamp": stamp(age),
                "message": {"role": role, "content": content},
            }

        records = [
            {"type": "session", "id": name, "cwd": f"/code/{project}", "timestamp": stamp(age)},
            line("system", "BOOKKEEPING"),
            line("user", [{"type": "text", "text": prompt}]),
            line(
                "assistant",
                [{"type": "toolCall", "name": "shell", "arguments": {"command": "make"}}],
            ),
            line("toolResult", [{"type": "text", "text": result}]),
            line("assistant", [{"type": "text", "text": "Done."}]),
        ]
        path = f".pi/agent/sessions/--code-{project}--/2026-01-01T00-00-00-000Z_{name}.jsonl"
        return self.file(path, lines([*records, *more]), age)
