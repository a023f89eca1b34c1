import json

import pytest

from sessionctl.model import Item
from sessionctl.system import jsontext


@pytest.mark.parametrize("text", ["plain", "\x1b[2J\n", "\x7f", "\x9b", "会话😀", "\udcff"])
def test_a_line_is_printable_ascii_and_says_the_same(text):
    line = jsontext.ascii_line({"items": [Item("bili", "record", None, text, 1, "expired")]})
    assert line.decode("ascii").isprintable()
    (item,) = json.loads(line)["items"]
    assert (item["path"], item["session"], item["bytes"]) == (text, None, 1)
