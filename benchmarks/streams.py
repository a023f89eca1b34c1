"""stream beside the openai SDK's accumulator, on the same loopback server."""

import sys

from benchmarks.measuring import scratch_home, show
from tests.support.chunks import DONE, delta, usage
from tests.support.servers import serving

START = delta(role="assistant", content="Hello.") + delta("stop")
EVENTS = [usage(total) for total in range(1, 1001)]
SDK = """
import sys
from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState
state = ChatCompletionStreamState()
client = OpenAI(base_url=sys.argv[1], api_key="unused")
for chunk in client.chat.completions.create(model="m", messages=[], stream=True):
    state.handle_chunk(chunk)
assert state.get_final_completion().usage.total_tokens == 1000
"""


def answer(request):
    """As many usage-only events as the path says, one HTTP chunk each."""
    block = b"".join(b"%x\r\n%s\r\n" % (len(event), event) for event in EVENTS)
    request.start()
    request.send(START)
    for _ in range(int(request.path.split("/")[1]) // len(EVENTS)):
        request.wfile.write(block)
    request.send(DONE)
    request.send(b"")


def run():
    with scratch_home() as home, serving(answer) as server:
        (home.path / "body.json").write_text("{}")
        # The SDK's start-up is long, and is taken off. Ours is left in.
        short, long = (
            home.time(sys.executable, "-c", SDK, f"{server.url}/{n}") for n in (1000, 101_000)
        )
        theirs = 100_000 / (long.cpu - short.cpu)
        show("openai SDK, live", f"{theirs:,.0f} chunks per CPU-second, {long.mib:.0f} MiB")
        for count in (100_000, 14_000_000):
            with (home.path / "dump.sse").open("wb") as dump:
                dump.writelines([START, *[b"".join(EVENTS)] * (count // len(EVENTS)), DONE])
            for label, source in (
                ("live", [f"{server.url}/{count}", "--request", "body.json"]),
                ("file", ["dump.sse"]),
            ):
                cost = home.ctl("stream", *source)
                rate = count / cost.cpu
                show(
                    f"{count:,} chunks, {label}",
                    f"{cost}; {rate:,.0f} per CPU-second, {rate / theirs:.0f}x",
                )
