import json
import os
from math import inf
from typing import Annotated, Any

import typer

from sessionctl.cli import output, terminal
from sessionctl.model import no_progress
from sessionctl.model.errors import SettingsError, cause_of
from sessionctl.model.units import parse_duration, parsed
from sessionctl.stream.client import Request, fold_url
from sessionctl.stream.fold import CANCELLED, COMPLETE, Fold
from sessionctl.stream.reading import Watcher, fold_bytes
from sessionctl.system.files import lies_in
from sessionctl.system.signals import interrupt_once


def stream(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file, - for standard input, or a URL.")
    ],
    request: Annotated[
        str | None, typer.Option(metavar="FILE", help="The JSON body to post to the URL.")
    ] = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Send the key in this environment variable.")
    ] = None,
    idle_timeout: Annotated[
        str,
        typer.Option(metavar="DURATION", help="Give up on a URL after this long with no chunk."),
    ] = "5min",
    max_time: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Give up after this long in all."),
    ] = None,
    target: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="Write here; - is standard output."),
    ] = "-",
    as_json: Annotated[bool, typer.Option("--json", help="The record is always JSON.")] = True,
) -> None:
    """Fold an OpenAI-compatible SSE stream into one chat.completion record.

    Memory stays constant however many usage-only chunks there are. A stream that fails or is
    cancelled still gives what arrived.

    \b
    Examples:
      sessionctl stream dump-raw.sse -o record.json
      sessionctl stream https://api.example.com/v1/chat/completions \\
        --request body.json --api-key-env OPENAI_API_KEY
    """
    is_url = source.lower().startswith(("http://", "https://"))
    if is_url != bool(request) or (api_key_env and not is_url):
        raise SettingsError(
            "a URL needs --request FILE; a file takes neither that nor --api-key-env"
        )
    # Windows' shells leave a ~ as it is.
    source, request = os.path.expanduser(source), request and os.path.expanduser(request)
    idle = parsed("--idle-timeout", idle_timeout, _seconds)
    lifetime = parsed("--max-time", max_time, _seconds) if max_time else inf
    # Checked first: a live answer that could not be saved would be lost.
    if target != "-" and not output.is_writable(target):
        raise SettingsError(f"--output: {target} cannot be written")
    if target != "-" and lies_in(
        os.path.expanduser(target), filter(os.path.isfile, [request or source])
    ):
        raise SettingsError(f"--output: {target} is the input, and is never overwritten")
    with interrupt_once():
        with terminal.progress() as progress:

            def watch(fold: Fold) -> None:
                if progress is not no_progress:
                    progress(f"{fold.events:,} events, {fold.usage_only_events:,} usage-only", 0, 0)

            if request:
                record = _fold_url(source, request, api_key_env, idle, lifetime, watch)
            else:
                record = _fold_file(source, lifetime, watch)
        _write(record, target, "the stream" if is_url or source == "-" else source)
    raise typer.Exit({COMPLETE: 0, CANCELLED: 130}.get(record["stream"]["status"], 1))


def _seconds(text: str) -> float:
    return parse_duration(text, bare_unit=1)


def _write(record: dict[str, Any], target: str, name: str) -> None:
    if target == "-":
        terminal.emit_json(record)
    else:
        output.write(target, [json.dumps(record, ensure_ascii=False, indent=2).encode(), b"\n"])
    facts = record["stream"]
    for warning, count in facts["warnings"].items():
        terminal.note(f"warning: {warning} ({count:,})")
    if facts["error"]:
        terminal.error(terminal.printable(f"{name}: {facts['error']}"))


def _body(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            body = json.load(file)
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: {cause_of(error)}") from None
    if not isinstance(body, dict):
        raise SettingsError(f"{path}: not a JSON object")
    return json.dumps(body | {"stream": True}).encode()


def _fold_file(source: str, lifetime: float, watch: Watcher) -> dict[str, Any]:
    # Unbuffered: a read that is given up on would keep a buffer's lock for ever.
    with open(0 if source == "-" else source, "rb", buffering=0, closefd=source != "-") as file:
        return fold_bytes(file.read, watch, lifetime)


def _fold_url(
    url: str, body_file: str, key_variable: str | None, idle: float, lifetime: float, watch: Watcher
) -> dict[str, Any]:
    key = os.environ.get(key_variable, "").strip() if key_variable else None
    if key is not None and not (key and key.isascii() and key.isprintable()):
        # The name is not repeated: it may be the key itself, given by mistake.
        raise SettingsError("--api-key-env: that variable is unset, empty or not one line of ASCII")
    return fold_url(Request(url, _body(body_file), key, idle, lifetime), watch)
