import os
import subprocess

import pytest

from sessionctl.system import native, shell
from tests.support.marks import needs_sh


def paste(line, typed=""):
    return subprocess.run(["sh", "-c", line], input=typed, capture_output=True, text=True).stdout


@needs_sh
def test_a_pasted_move_takes_any_name_and_overwrites_nothing(home):
    name, folder = "-$(touch x) 'a'", "-new folder"
    line = shell.in_turn(shell.make_folder(folder), shell.move(name, f"{folder}/kept"))
    for text in ("first", "second"):
        (home / name).write_text(text)
        paste(line)
    assert (home / folder / "kept").read_text() == "first"
    assert set(os.listdir(home)) == {name, folder}


@needs_sh
def test_a_secret_that_is_asked_for_reaches_later_programs():
    printed = paste(f"{shell.ask_variable('KEY')}; printenv KEY", "a\\b $c\n")
    assert printed.splitlines()[-1] == "a\\b $c"


def test_powershell_gets_literal_paths_and_stops_at_a_failure(monkeypatch):
    monkeypatch.setattr(native, "NAME", "windows")
    assert shell.set_variable("A", "it's $x").startswith("$env:A = 'it''s $x'; [Environment]")
    assert shell.in_turn("a", "b", shell.move("it’s[1]", "$x")) == (
        "a; if ($?) { b; if ($?) { Move-Item -LiteralPath 'it’’s[1]' -Destination '$x' } }"
    )


@pytest.mark.parametrize(
    ("text", "bare"),
    [
        ("D:\\bili\\a-b.txt", True),
        ("01234567-0000-4000-8000-000000000001", True),
        ("1e5", False),
        ("-x.y", False),
        ("a,b", False),
        ("a b", False),
        ("a\n", False),
        ("", False),
    ],
)
def test_powershell_gets_only_a_plain_argument_without_quotes(monkeypatch, text, bare):
    monkeypatch.setattr(native, "NAME", "windows")
    assert shell.quote(text) == (text if bare else f"'{text}'")


def test_powershell_always_gets_a_value_in_quotes(monkeypatch):
    monkeypatch.setattr(native, "NAME", "windows")
    assert shell.set_variable("A", "word").startswith("$env:A = 'word';")
    assert shell.run(["pi"], {"A": "word"}) == "$env:A = 'word'; & pi"
    assert shell.make_folder("word").endswith("('word')")
