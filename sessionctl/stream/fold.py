"""Events in, one chat.completion record out. No I/O and no clock.

Only real output is held. Of everything else there is the latest usage, and counters.
"""

import json
import math
from collections import Counter
from typing import Any

import msgspec

from sessionctl.stream.choice import Choice
from sessionctl.stream.values import SILENT_LIMIT, index_of, mapping, text_in
from sessionctl.system.jsontext import dig, well_formed

COMPLETE, ERROR, EMPTY = "complete", "error", "empty"
TRUNCATED, TIMEOUT, CANCELLED = "truncated", "timeout", "cancelled"

_DONE = b"[DONE]"
_ALWAYS_SHOWN = ("id", "created", "model")
_ENVELOPE = (*_ALWAYS_SHOWN, "system_fingerprint", "service_tier")
_decode = msgspec.json.Decoder().decode


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _parse(data: bytes) -> Any:
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass
    # msgspec refuses bad UTF-8, and half a surrogate pair whose other half is in the next event.
    try:
        return json.loads(
            data.decode(errors="replace"), parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError):
        return None


def _other_protocol(chunk: dict[str, Any]) -> str | None:
    kind = str(chunk.get("type"))
    if kind.startswith(("message_", "content_block_")):
        return "Anthropic Messages"
    if kind.startswith("response."):
        return "OpenAI Responses"
    if "candidates" in chunk or dig(chunk, "response", "candidates"):
        return "Google Gemini"
    choices = chunk.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    legacy = isinstance(first, dict) and "text" in first and "delta" not in first
    return "OpenAI text completions" if legacy else None


def _has_counts(usage: Any) -> bool:
    if not isinstance(usage, dict):
        return False
    return bool(usage.get("total_tokens")) or any(isinstance(v, int) and v for v in usage.values())


def _error_text(error: Any) -> str:
    message = dig(error, "message") or error
    return message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)


def _cleaned(value: Any, depth: int = 0) -> Any:
    """Halves of a surrogate pair rejoined, a half left alone as U+FFFD, and no absurd nesting."""
    if isinstance(value, dict | list) and depth > 32:
        return None
    if isinstance(value, dict):
        return {well_formed(key): _cleaned(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, depth + 1) for item in value]
    return well_formed(value) if isinstance(value, str) else value


class Fold:
    def __init__(self) -> None:
        self.status: str | None = None  # set once the stream is over
        self.error: str | None = None
        self.events = self.usage_only_events = 0
        self.has_output = False
        self.has_token = False  # output other than a refusal
        self.cut_short_by: str | None = None  # a finish that the same request would get again
        self.warnings: Counter[str] = Counter()
        self._choices: dict[int, Choice] = {}
        self._envelope: dict[str, Any] = {}
        self._unseen: tuple[str, ...] = _ENVELOPE
        self._usage: dict[str, Any] | None = None

    def fail(self, status: str, error: str) -> None:
        if self.status is None:
            self.status, self.error = status, error

    def add(self, kind: bytes, data: bytes) -> None:
        if self.status:
            return
        if data.startswith(_DONE):
            self._end(done=True)
            return
        self.events += 1
        chunk = _parse(data)
        if not isinstance(chunk, dict):
            if kind == b"error":
                self.fail(ERROR, data.decode(errors="replace"))
            else:
                self.warnings["badEvent"] += 1
            return
        if not self._choices and not self._usage and (protocol := _other_protocol(chunk)):
            self.fail(ERROR, f"this is a stream of the {protocol} API, not of chat completions")
            return
        self._add_chunk(kind, chunk)

    def _add_chunk(self, kind: bytes, chunk: dict[str, Any]) -> None:
        for key in self._unseen:
            if chunk.get(key):
                self._envelope[key] = chunk[key]
                self._unseen = tuple(other for other in self._unseen if other != key)
        listed = chunk.get("choices")
        choices = (
            [c for c in listed if isinstance(c, dict)]
            if listed and isinstance(listed, list)
            else []
        )
        has_usage = self._take_usage(chunk, choices)
        if chunk.get("error") or kind == b"error":
            self.fail(ERROR, _error_text(chunk.get("error") or chunk))
            return
        eventful = False
        for choice in choices:
            eventful |= self._add_choice(choice)
        self.usage_only_events += has_usage and not eventful

    def _take_usage(self, chunk: dict[str, Any], choices: list[dict[str, Any]]) -> bool:
        usage = chunk.get("usage")
        if _has_counts(usage):
            self._usage = usage
            return True
        offered = [usage, dig(chunk, "x_groq", "usage"), *[c.get("usage") for c in choices]]
        usages = [usage for usage in offered if isinstance(usage, dict)]
        if real := next(filter(_has_counts, usages), None):
            self._usage = real
        elif usages and not _has_counts(self._usage):
            self._usage = usages[0]
        return bool(usages)

    def _add_choice(self, item: dict[str, Any]) -> bool:
        """Whether it brought output or a finish."""
        index, delta, finish = index_of(item), item.get("delta"), item.get("finish_reason")
        if finish == "error_finish":
            message = text_in(dig(delta, "content"))[0]
            self.fail(ERROR, message or "the stream ended in error_finish")
            delta = None
        known = self._choices.get(index)
        choice = known or Choice()
        output = bool(delta) and isinstance(delta, dict) and choice.add(delta)
        if not known:
            if output or len(self._choices) < SILENT_LIMIT:
                self._choices[index] = choice
            else:
                self.warnings["emptyChoice"] += 1
        if choice.finish:
            if output:
                self.warnings["outputAfterFinish"] += 1
            return output
        if output:
            self.has_output = True
            self.has_token |= choice.has_token
        if logprobs := item.get("logprobs"):
            choice.add_logprobs(mapping(logprobs))
        if finish and isinstance(finish, str):
            choice.finish = finish
            if finish in ("content_filter", "length"):
                self.cut_short_by = finish
        return output or bool(choice.finish)

    def close(self, unclosed: tuple[bytes, bytes] | None = None) -> None:
        """The input has ended, perhaps in the middle of an event."""
        if unclosed and not self.status:
            if unclosed[1].startswith(_DONE) or isinstance(_parse(unclosed[1]), dict):
                self.add(*unclosed)
            else:
                self.warnings["cutOffEvent"] += 1
        if not self.status:
            self._end(done=False)

    def _end(self, *, done: bool) -> None:
        finished = bool(self._choices) and all(c.is_over for c in self._choices.values())
        if not done and not finished:
            self.fail(TRUNCATED, "the stream ended with neither a finish reason nor [DONE]")
        elif not self.has_output:
            how = f" in {self.cut_short_by}," if self.cut_short_by else ""
            self.fail(
                EMPTY, f"the stream ended{how} with no text, reasoning, refusal, audio or call"
            )
        else:
            self.status = COMPLETE
            self.warnings["noFinishReason"] += not finished

    def record(self, ttft_ms: int | None = None, attempts: int = 1) -> dict[str, Any]:
        choices = sorted(self._choices.items()) or [(0, Choice())]
        warnings = +self.warnings
        for _, choice in choices:
            warnings += choice.warnings()
        record = {
            "id": self._envelope.get("id"),
            "object": "chat.completion",
            "created": self._envelope.get("created"),
            "model": self._envelope.get("model"),
            **{key: value for key, value in self._envelope.items() if key not in _ALWAYS_SHOWN},
            "choices": [choice.entry(index) for index, choice in choices],
            "usage": self._usage,
            "stream": {
                "status": self.status,
                "error": self.error,
                "events": self.events,
                "usageOnlyEvents": self.usage_only_events,
                "ttftMs": ttft_ms,
                "attempts": attempts,
                "warnings": dict(warnings),
            },
        }
        return dict(_cleaned(record))
