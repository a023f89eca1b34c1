import os
import subprocess
import sys

import pytest

from sessionctl.cli import output
from sessionctl.model.errors import SettingsError
from tests.support.marks import needs_symlinks, posix_only


@pytest.fixture
def transcript(home):
    (home / "store").mkdir()
    (home / "store/talk.jsonl").write_bytes(b"the only copy")
    return home / "store/talk.jsonl"


def test_a_tilde_is_the_home_folder(home, temp, monkeypatch, capfd):
    monkeypatch.chdir(temp)
    target = os.path.join("~", "talk.md")
    assert output.is_writable(target)
    output.write(target, [b"a\n", b"b"])
    output.print_path(target)
    assert (home / "talk.md").read_bytes() == b"a\nb"
    assert capfd.readouterr().out == f"{home / 'talk.md'}\n"


@pytest.mark.parametrize("protected", ["store", "store/talk.jsonl"])
@pytest.mark.parametrize("name", ["store/talk.jsonl", pytest.param("link", marks=needs_symlinks)])
def test_session_data_is_never_overwritten(transcript, protected, name):
    if name == "link":
        os.symlink(transcript, name)
    with pytest.raises(SettingsError, match="will not overwrite"):
        output.write(name, [b"export"], [protected])
    assert transcript.read_bytes() == b"the only copy"


def test_any_other_file_is_replaced(transcript, home):
    (home / "old.md").write_bytes(b"old")
    output.write("old.md", [b"new"], ["store"])
    assert (home / "old.md").read_bytes() == b"new"


@posix_only("/dev/stdout")
def test_a_log_behind_dev_stdout_is_appended_to(home):
    code = "from sessionctl.cli import output\noutput.write('/dev/stdout', [b'new'])"
    (home / "log").write_bytes(b"old ")
    with open(home / "log", "ab") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (home / "log").read_bytes() == b"old new"
