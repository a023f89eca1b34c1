"""Each fix, pasted as it is printed, ends its finding and loses nothing."""

import os
import shlex
import subprocess

from sessionctl.demo.builder import write
from tests.support.database import Database
from tests.support.frames import KEY, encrypted, rewrite
from tests.support.marks import needs_sh


def follow(ctl, code, *options, status=0):
    program, *arguments = shlex.split(ctl.findings(*options, status=status)[code]["fix"])
    assert program == "sessionctl"
    ctl(*arguments)
    assert code not in ctl.findings(*options)


def test_an_export_that_differs_is_set_aside(proxy, ctl):
    proxy.session("s"), proxy.companion("s", {"m00002": "text"})
    export = proxy.export("s", "m00002", "an older text")
    follow(ctl, "export-mismatch", "--verify", status=1)
    assert {path.read_text() for path in export.parent.iterdir()} == {"text", "an older text"}


def test_old_large_streams(proxy, ctl, monkeypatch):
    monkeypatch.setenv("ACP_DUMP_SSE", str(proxy.state / "sse"))
    path = write(proxy.state / "sse/1790000000000-s-raw.sse", b"", 0)
    os.truncate(path, 60_000_000)
    assert ctl.findings()["large-sse-dumps"]["fix"] == ""
    os.utime(path, (1, 1))
    follow(ctl, "large-sse-dumps")


def test_slack_in_the_database(proxy, ctl):
    with Database(proxy.sessions) as built:
        built.blob("x" * 11_000_000)
    follow(ctl, "database-slack")


@needs_sh
def test_the_key_is_asked_for(proxy, ctl, monkeypatch):
    rewrite(proxy.session("s"), encrypted)
    script = f"{ctl.findings()['key-missing']['fix']}; echo; printenv BILI_ENCRYPTION_KEY"
    said = subprocess.run(["sh", "-c", script], input=KEY.hex(), capture_output=True, text=True)
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", said.stdout.split()[-1])
    assert ctl.findings().keys() <= {"low-disk"}
