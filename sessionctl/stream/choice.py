"""One choice of a completion, built up from its deltas."""

from collections import Counter
from typing import Any

from sessionctl.stream.calls import Calls
from sessionctl.stream.values import as_bytes, as_text, mapping, string, text_in

_AUDIO_PARTS = ("data", "transcript")
_LOGPROB_PARTS = ("content", "refusal")


class _Audio:
    def __init__(self) -> None:
        self.labels: dict[str, Any] = {}
        self.parts = {name: bytearray() for name in _AUDIO_PARTS}

    def fields(self) -> dict[str, Any]:
        return self.labels | {name: as_text(part) for name, part in self.parts.items() if part}


class Choice:
    def __init__(self) -> None:
        self.finish: str | None = None
        self.has_token = False  # output other than a refusal
        self._expired = False  # the latest delta was the audio's expiry, and nothing else
        self._content, self._reasoning, self._refusal = bytearray(), bytearray(), bytearray()
        self._calls: Calls | None = None
        self._audio: _Audio | None = None
        self._logprobs: dict[str, list[Any]] = {}

    @property
    def is_over(self) -> bool:
        return bool(self.finish) or self._expired

    def add(self, delta: dict[str, Any]) -> bool:
        """Whether the delta had any output. After the finish, none of it is kept."""
        text, thought = text_in(delta.get("content"))
        if "reasoning_content" in delta or "reasoning" in delta:
            thought += string(delta.get("reasoning_content")) or string(delta.get("reasoning"))
        refusal = string(delta["refusal"]) if "refusal" in delta else ""
        token = bool(text or thought)
        if not self.finish:
            if text:
                self._content += as_bytes(text)
            if thought:
                self._reasoning += as_bytes(thought)
            if refusal:
                self._refusal += as_bytes(refusal)
        if delta.get("tool_calls") or delta.get("function_call"):
            self._calls = self._calls or Calls()
            token |= (Calls() if self.finish else self._calls).add(delta)
        if audio := delta.get("audio"):
            token |= self._add_audio(mapping(audio))
        if token or refusal:
            self._expired = False
            self.has_token |= token and not self.finish
            return True
        return False

    def _add_audio(self, delta: dict[str, Any]) -> bool:
        audio = self._audio = self._audio or _Audio()
        audio.labels |= {name: delta[name] for name in ("id", "expires_at") if delta.get(name)}
        self._expired |= bool(delta.get("expires_at"))
        pieces = {name: as_bytes(string(delta.get(name))) for name in _AUDIO_PARTS}
        if not self.finish:
            for name, piece in pieces.items():
                audio.parts[name] += piece
        return any(pieces.values())

    def add_logprobs(self, logprobs: dict[str, Any]) -> None:
        for name in _LOGPROB_PARTS:
            if isinstance(tokens := logprobs.get(name), list):
                self._logprobs.setdefault(name, []).extend(tokens)

    def warnings(self) -> Counter[str]:
        return self._calls.warnings() if self._calls else Counter()

    def entry(self, index: int) -> dict[str, Any]:
        optional = {
            "reasoning_content": as_text(self._reasoning),
            "refusal": as_text(self._refusal),
            "audio": self._audio and self._audio.fields(),
            **(self._calls.fields() if self._calls else {}),
        }
        message = {"role": "assistant", "content": as_text(self._content) or None}
        message |= {key: value for key, value in optional.items() if value}
        entry = {"index": index, "message": message, "finish_reason": self.finish}
        if self._logprobs:
            entry["logprobs"] = {name: self._logprobs.get(name) for name in _LOGPROB_PARTS}
        return entry
