"""The proxy's names, frames, JSON and token estimate."""

import base64
import json
import os

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from sessionctl.demo.builder import as_javascript, record, write
from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import codec, content, names
from sessionctl.system import jsontext
from tests.support.frames import KEY, compressed, encrypted, rewrite
from tests.support.marks import posix_only
from tests.support.running import spawn


@pytest.mark.parametrize(
    ("session_id", "folder"),
    [
        ("ses_abc-1", "ses_abc-1"),
        ("", "session"),
        ("a/b", "a-b-c14cddc0"),
        ("会话", "---a6328025"),
        ("a😀", "a---28e66175"),
        ("a\ud83d", "a--51d27751"),
        ("x" * 101, "x" * 100 + "-c675a2e6"),
    ],
)
def test_folder_names(session_id, folder):
    assert names.folder_of(session_id) == folder


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", 0),
        ("hello", 2),
        ("你好，世界", 5),
        ("😀😀😀", 2),
        ("abc日本語かな한글", 8),
        ("\u3400\U00020000\uff71", 3),
        ("々〇⺀", 3),
        ("、。「」", 1),
    ],
)
def test_token_estimate(text, tokens):
    assert content.estimate_tokens(text.encode()) == tokens


@given(
    st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "\\ud83d", '"', "é", "😀"])),
    st.booleans(),
)
def test_lone_surrogates_decode_as_node_would_save_them(pieces, ascii_only):
    text = "".join(pieces)
    data = json.dumps(text, ensure_ascii=ascii_only).encode(errors="backslashreplace")
    assert jsontext.decode(data, jsontext.ANY) == jsontext.well_formed(text)


@pytest.mark.parametrize(
    "frame",
    [
        bytes,
        compressed,
        encrypted,
        lambda d: encrypted(d, zstd=True),
        lambda d: b"BILIZSTD1\x01\x00" + d,
    ],
)
@pytest.mark.parametrize("size", [1, 1_500_000])
def test_each_frame_gives_back_its_json(home, frame, size, monkeypatch):
    monkeypatch.setattr(codec, "_TRUSTED_SIZE", 1_000_000)
    data = as_javascript({"a": os.urandom(size).hex()})
    assert codec.read_json(str(write(home / "f", frame(data), 0)), KEY) == data


@pytest.mark.parametrize(
    "text",
    [
        KEY.hex(),
        f" {KEY.hex().upper()}\n",
        base64.b64encode(KEY).decode(),
        base64.b64encode(KEY).decode()[:-1],
    ],
)
def test_key_spellings(monkeypatch, text):
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", text)
    assert codec.read_key() == KEY


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: b"",
        lambda d: d[:-1],
        lambda d: d + b"x",
        lambda d: b"\xef\xbb\xbf" + d,
        lambda d: b"[" + d + b"]",
        lambda d: d.replace(b'"savedAt":1', b'"savedAt":-1'),
        lambda d: d.replace(b'"blocks":[]', b'"blocks":{}'),
        lambda d: d.replace(b'"blocks":[],', b""),
        lambda d: d.replace(b'"id":"s"', b'"id":"t"', 1),
        lambda d: d.replace(b'"rawInputTokens":1000', b'"rawInputTokens":"9"'),
        lambda d: d.replace(b'"hello"', b"[" * 5_000_000 + b"]" * 5_000_000),
        lambda d: compressed(d)[:-3],
        lambda d: compressed(d) + b"junk",
        lambda d: b"BILIZSTD1\x02\x00" + d,
        lambda d: encrypted(d)[:30],
        lambda d: encrypted(d)[:-1] + b"\0\0",
        lambda d: encrypted(d, key=bytes(32)),
    ],
)
def test_a_damaged_record_is_kept_and_the_run_goes_on(proxy, ctl, monkeypatch, damage):
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", KEY.hex())
    bad, good = rewrite(proxy.session("s"), damage), proxy.session("other")
    (kept,) = ctl.json("gc")["kept"]
    assert (kept["reason"], str(bad) in kept["detail"]) == ("unreadable", True)
    assert (bad.exists(), good.exists()) == (True, False)


@pytest.mark.parametrize("tokens", [1_000_000, 1_000_001])
@pytest.mark.parametrize("version", [1, 2])
def test_flat_generations(proxy, ctl, version, tokens):
    flat = record("s")["payload"]
    del flat["metadata"], flat["stats"]
    flat |= {"contextTokens": tokens} if version == 1 else {"stats": {"contextTokens": tokens}}
    write(proxy.path("s", place=""), as_javascript(flat), 30)
    assert ctl.reasons() == ({"s": "too-large"} if tokens > 1_000_000 else {})


def test_a_file_past_the_size_limit_is_refused(home, monkeypatch):
    monkeypatch.setattr(codec, "MAX_DECODED", 100)
    with pytest.raises(DamagedError, match="limit"):
        codec.read_json(str(write(home / "f", bytes(101), 0)), None)


@posix_only("resource limits")
def test_a_zstd_bomb_is_refused_under_a_memory_cap(proxy):
    packer = zstandard.ZstdCompressor().compressobj()
    bomb = packer.compress(b"{") + b"".join(packer.compress(b" " * 2**24) for _ in range(64))
    write(proxy.path("bomb"), b"BILIZSTD1\x01\x01" + bomb + packer.flush(), 30)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)"
    (kept,) = spawn("gc", "--json", prelude=cap).json["kept"]
    assert "larger than the limit" in kept["detail"]
