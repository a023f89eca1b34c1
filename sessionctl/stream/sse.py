"""Server-sent events from bytes, however the reads split them (WHATWG HTML, 9.2.6)."""

from collections.abc import Iterator

from sessionctl.model.errors import DamagedError

MAX_EVENT = 16 << 20
_BOM = b"\xef\xbb\xbf"

#: An event's type, empty if it has none, and its data.
Event = tuple[bytes, bytes]


class Framer:
    """Holds one unfinished event and nothing else."""

    def __init__(self, max_event: int = MAX_EVENT) -> None:
        self._max_event = max_event
        self._line = bytearray()
        self._data: list[bytes] = []
        self._earlier = bytearray()  # its data from earlier reads, which a list would inflate
        self._size = 0
        self._type = b""
        self._at_start = True
        self._after_cr = False

    def _lines(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes. bytes.splitlines knows only LF, CRLF and CR."""
        skip_lf, self._after_cr = self._after_cr, chunk.endswith(b"\r")
        if skip_lf and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and (self._line or self._at_start):
            first = bytes(self._line) + lines[0]
            lines[0] = first.removeprefix(_BOM) if self._at_start else first
            self._line.clear()
            self._at_start = False
        self._line += rest
        return lines

    def _too_large(self) -> DamagedError:
        return DamagedError(f"one event is larger than the limit of {self._max_event:,} bytes")

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The events that `chunk` completes, less keep-alives. May raise DamagedError."""
        if not chunk:
            return
        data = self._data
        for line in self._lines(chunk):
            if not line:
                whole, kind = b"\n".join(data), self._type
                data.clear()
                if self._earlier:
                    whole = bytes(self._earlier) + whole
                    self._earlier.clear()
                self._size, self._type = 0, b""
                if whole and not whole.isspace():
                    yield kind, whole
                continue
            if self._size + len(line) > self._max_event:
                raise self._too_large()
            name, _, value = line.partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
                self._size += len(line)
            elif name == b"event":
                self._type = value.removeprefix(b" ")
        if len(data) > 1:
            self._earlier += b"\n".join(data[:-1]) + b"\n"
            del data[:-1]
        if self._size + len(self._line) > self._max_event + len(_BOM):
            raise self._too_large()

    def unclosed(self) -> Event | None:
        """At the end of input, the event that no blank line has closed."""
        self._after_cr = False
        return next(self.feed(b"\n\n"), None)
