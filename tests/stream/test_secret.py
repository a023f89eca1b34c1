import base64
import html
import json
from urllib.parse import quote

import pytest

from sessionctl.stream.secret import masked, without_key

KEY = 'sk-Ab12/Cd34+Ef56"Gh78\\Ij90&Kl'


@pytest.mark.parametrize(
    "written",
    [
        KEY,
        KEY.upper(),
        json.dumps(KEY)[1:-1].replace("/", "\\/"),
        json.dumps(json.dumps(KEY)[1:-1].replace("/", "\\/"))[1:-1],
        "".join(f"\\u{ord(c):04x}" for c in KEY),
        quote(quote(KEY, safe=""), safe=""),
        html.escape(html.escape(KEY).replace("/", "&#x2F;")),
        "".join(f"&#{ord(c)};" for c in KEY),
        "\0".join(KEY),
        f"{KEY[:9]}\\n{KEY[9:]}",
        KEY[:12],
        KEY[8:],
        KEY.encode().hex(),
        base64.b64encode(KEY.encode()).decode(),
    ],
)
def test_however_the_key_is_written(written):
    assert masked(f"bad key: {written}, try again", KEY) == "bad key: [key], try again"


@pytest.mark.parametrize("size", range(2, len(KEY)))
def test_wherever_the_text_is_cut(size):
    assert masked(f"bad key: {KEY[:size]}", KEY).rstrip('/+"\\&') == "bad key: [key]"


def test_both_ends_around_a_servers_stars():
    assert masked("got sk-A****wxyz.", "sk-Ab12Cd34wxyz") == "got [key]****[key]."


def test_other_words_stay():
    text = 'HTTP 401: {"error": "100% wrong &amp; \\u00e9", "task": "ask"}'
    assert masked(text, KEY) == text


def test_output_loses_a_real_key_but_not_a_placeholder():
    assert without_key({"a": [f"is {KEY}", 1]}, KEY) == {"a": ["is [key]", 1]}
    assert without_key("run ollama", "ollama") == "run ollama"
