"""Where settings and roots come from, and what a bad one does."""

import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyfakefs.fake_filesystem import OSType

from sessionctl import stores
from sessionctl.demo.builder import write
from sessionctl.engine.workspace import Workspace
from sessionctl.model import units
from sessionctl.state import paths
from sessionctl.state import settings as config
from sessionctl.stores.bili import codec, findings, roots
from sessionctl.system import native
from tests.support.marks import WINDOWS, posix_only

OURS, THEIRS = "config.toml", ".config/billion-context/billion-context.json"
DAY = 86_400


def save(name, data):
    return write(Path(paths.config_file()) if name == OURS else Path.home() / name, data, 0)


def test_precedence(home, monkeypatch):
    ages = [Workspace().limits().max_age.value]
    save(THEIRS, b'{"sessions":{"gc":{"maxAgeDays":10,"maxTokens":5.9}}}')
    ages.append(Workspace().limits().max_age.value)
    save(OURS, b'[gc]\nolder_than = "2w"')
    ages.append(Workspace().limits().max_age.value)
    monkeypatch.setenv("BILI_SESSION_GC_MAX_AGE_DAYS", "20")
    ages += [Workspace().limits().max_age.value, Workspace().limits("30").max_age.value]
    assert [age / DAY for age in ages] == [7, 10, 14, 20, 30]
    assert Workspace().limits().max_tokens == config.Setting(
        5, f"sessions.gc.maxTokens in {home / THEIRS}"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (THEIRS, '\ufeff{ // a month\r\n "sessions": {"gc": {"maxAgeDays": 30, /* c */ },},\r\n}'),
        (THEIRS, '{"upstream": "http://x//y", "sessions": {"gc": {"maxAgeDays": 30.0}}}'),
        (OURS, "\ufeff# 一个月\r\n[gc]\r\nolder_than = '30 Days'\r\n"),
        (OURS, "gc.older_than = 30"),
    ],
)
def test_files_as_people_save_them(home, name, text):
    save(name, text.encode())
    assert Workspace().limits().max_age.value == 30 * DAY


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (OURS, b'[gc]\nolder_then = "30d"'),
        (OURS, b'older_than = "30d"'),
        (OURS, b"gc = 1"),
        (OURS, b"[gc]\nolder_than = 0"),
        (OURS, b"[gc]\nolder_than = true"),
        (OURS, b"[gc\n"),
        (OURS, b'[archive]\nto = "relative"'),
        (OURS, b'[archive]\nto = "~/new\\nold"'),
        pytest.param(OURS, b"#" * 2_000_000, id="too large"),
        (OURS, "[gc]".encode("utf-16")),
        (OURS, b"a = " + b"[" * 100_000),
        (THEIRS, b'{"sessions": {"gc": {"maxAgeDays": 0.5}}}'),
        (THEIRS, b'{"sessions": {"gc": {"maxAgeDays": -1}}}'),
        (THEIRS, b'{"sessions": {"gc": {"maxTokens": 0.5}}}'),
        (THEIRS, b'{"sessions": {"gc": 30}}'),
        (THEIRS, b'{"sessions": {"dir": "D:\\bili"}}'),
        (THEIRS, b'{"sessions": '),
        (THEIRS, b"[]"),
        (THEIRS, b"[" * 100_000),
    ],
    ids=lambda value: str(value[:40]),
)
def test_a_bad_file_is_exit_2_and_named(proxy, ctl, home, name, data):
    path, settings = proxy.session("s"), save(name, data)
    assert str(settings) in ctl("gc", status=2).err
    assert path.exists()


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b'{\n"a": 1,\n"b" 2\n}', "not valid JSON near line 3"), (b"[" * 99, "nested over 64 levels")],
    ids=["mistyped", "deep"],
)
def test_bad_json_settings_give_the_cause(ctl, home, data, cause):
    save(THEIRS, data)
    assert cause in ctl("gc", status=2).err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            ("BILI_SESSION_GC_MAX_AGE_DAYS", value)
            for value in ("0", "0.5", "7d", "-1", "nan", "²")
        ],
        *[("BILI_SESSION_GC_MAX_TOKENS", value) for value in ("1e6", "0", "1,5")],
        ("BILI_ENCRYPTION_KEY", "abcd"),
        ("BILI_CONFIG_FILE", "/nowhere/config.json"),
        *[("--older-than", value) for value in ("0", "0d", "3m", "", "inf")],
        ("--max-size", "big"),
        ("--store", "cursor"),
    ],
)
def test_a_bad_variable_or_flag_is_exit_2_and_named(proxy, ctl, monkeypatch, name, value):
    path, flags = proxy.session("s"), [f"{name}={value}"] * name.startswith("--")
    if not flags:
        monkeypatch.setenv(name, value)
    assert name in ctl("gc", *flags, status=2).err
    assert path.exists()


def test_doctor_notices_quiet_runs_that_keep_failing(proxy, ctl):
    for _ in range(3):
        ctl("gc", "-q", "--older-than", "0", status=2)
    assert "--older-than" in ctl.findings()["gc-failing"]["message"]


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2 * 10**9), ("1.5 GiB", 3 << 29), ("10k", 10_000), ("0", 0)]
)
def test_sizes(text, size):
    assert units.parse_size(text) == size


@given(st.text("0123456789.,_ -edhmkgib²"))
def test_a_quantity_parses_to_a_sane_number_or_is_refused(text):
    for parse, least in (
        (units.parse_duration, 1e-20),
        (units.parse_size, 0),
        (units.parse_count, 1),
    ):
        try:
            assert least <= parse(text) < 1e40
        except ValueError as error:
            assert "above zero" in str(error) or repr(text) in str(error)


def located():
    found = roots.locate()
    return found.sessions.path, found.sessions.source.split(" in ")[0]


@posix_only("paths without a drive")
def test_the_sessions_root(home, monkeypatch):
    monkeypatch.setenv("BILI_SESSIONS_DIR", "")
    assert located() == (str(home / ".local/share/billion-context/sessions"), "default")
    monkeypatch.setenv("XDG_DATA_HOME", "/data")
    assert located() == ("/data/billion-context/sessions", "XDG_DATA_HOME")
    write(home / ".config/billion-context/work.json", b'{"sessions": {"dir": " /configured/ "}}', 0)
    monkeypatch.setenv("BILI_CONFIG_FILE", "work")
    assert located() == ("/configured", "sessions.dir")
    monkeypatch.setenv("BILI_SESSIONS_DIR", "/leaf/")
    assert located() == ("/leaf", "BILI_SESSIONS_DIR")
    assert roots.locate().cold.path == "/leaf-cold"


def test_macos_follows_xdg_and_not_library(fs, monkeypatch):
    fs.os = OSType.MACOS
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, "/Users/me")
    # On Windows, pyfakefs makes up a home of its own from the user's name.
    user = "/home/me" if WINDOWS else "/Users/me"
    assert located()[0] == f"{user}/.local/share/billion-context/sessions"


def test_windows_follows_xdg_and_is_told_of_the_system_drive(fs, monkeypatch):
    fs.os = OSType.WINDOWS
    monkeypatch.setattr(native, "system_drive", lambda: "C:")
    for name in ("USERPROFILE", "HOME"):  # pyfakefs takes the user's name from the real system's
        monkeypatch.setenv(name, r"C:\Users\me" if name == "USERPROFILE" else "/home/me")
    assert located()[0] == r"C:\Users\me\.local\share\billion-context\sessions"
    assert [finding.code for finding in findings.check_system_drive(roots.locate().main)] == [
        "system-drive"
    ]
    monkeypatch.setenv("BILI_SESSIONS_DIR", "D:/bili/sessions")
    monkeypatch.setenv("XDG_STATE_HOME", r"D:\bili\state")
    assert located()[0] == r"D:\bili\sessions"
    assert list(findings.check_system_drive(roots.locate().main)) == []


@pytest.fixture(params=["CONFIGURATION.md", "CONFIGURATION.zh-CN.md"])
def manual(request):
    return (Path(__file__).parents[2] / request.param).read_text(encoding="utf-8")


def test_both_manuals_have_every_variable_and_no_other(manual):
    variables = {name for store in stores.EVERY for name in stores.variables(store)}
    variables |= {config.AGE_VARIABLE, config.TOKENS_VARIABLE, codec.KEY_VARIABLE}
    programs = "BILI|ACP|XDG|QWEN|CLAUDE|CODEX|GEMINI|PI|OPENCODE|COPILOT"
    assert variables - set(re.findall(r"\w+", manual, re.ASCII)) == set()
    assert set(re.findall(rf"\b(?:{programs})_[A-Z_]+\b", manual)) - variables == {
        "BILI_SESSION_GC"
    }


def test_both_manuals_have_every_key_and_no_other(manual):
    keys = {f"{table}.{key}" for table, names in config.KEYS.items() for key in names}
    assert set(re.findall(r"`((?:gc|archive|tidy)\.[a-z_]+)`", manual)) == keys
    assert "[homes]" in manual
    assert re.search(r"\[tidy\.\S+\]", manual)


def test_tests_cannot_see_a_real_home(home, temp):
    assert os.path.expanduser("~") == str(home)
    theirs = ("XDG_", "BILI_", "CLAUDE", "CODEX")
    given = {name: value for name, value in os.environ.items() if name.startswith(theirs)}
    assert given == {"CLAUDE_CODE_TMPDIR": str(temp)}
