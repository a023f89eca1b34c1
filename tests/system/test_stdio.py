import errno
import subprocess
import sys

from sessionctl.system import stdio

FLOOD = """
from sessionctl.system import stdio
try:
    while True:
        print("x" * 1000)
except OSError as error:
    assert stdio.is_closed_pipe(error)
    stdio.abandon_output()
"""


def test_a_pipe_gets_utf_8_and_a_lone_surrogate_is_escaped():
    code = "from sessionctl.system import stdio\nstdio.prepare()\nprint('\\u6392\\ud83d')"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == "排\\ud83d".encode()


def test_a_reader_that_leaves_is_no_error():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FLOOD], **pipes) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_a_bad_file_name_is_not_a_closed_pipe():
    assert not stdio.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?b"))
