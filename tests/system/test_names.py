import os

import pytest

from sessionctl.system.names import is_usable_name, portable_name
from tests.support.marks import WINDOWS

REFUSED_BY_WINDOWS = ["NUL", "aux", "Con.txt", "com1 .tar.zst", "LPT¹", "a:b", "a?", "end.", "end "]


@pytest.mark.parametrize("name", ["null", "auxiliary", "com10", "a.nul", ".hidden", "会话"])
def test_ordinary_names_stay(name):
    assert portable_name(name) == name
    assert is_usable_name(name)


@pytest.mark.parametrize("name", [*REFUSED_BY_WINDOWS, "", "..", "a/b", "a\\b", "a\0"])
def test_any_text_gives_a_name_that_a_file_can_have(home, name):
    portable = portable_name(name)
    (home / portable).write_bytes(b"x")
    assert portable != name
    assert os.listdir(home) == [portable]


@pytest.mark.parametrize("name", REFUSED_BY_WINDOWS)
def test_only_windows_refuses_these(name):
    assert is_usable_name(name) is not WINDOWS
