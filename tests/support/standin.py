"""A process that treats index.db as the proxy does. Run as a script, it is that process.

It takes one JSON list a line, a method's name and its arguments, and answers with one JSON value.
"""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path


class _Process:
    def __init__(self, sessions, state, inline):
        self.turn = threading.Lock()  # the proxy has one thread: it answers nothing while it saves
        self.memory, self.saved, self.numbers = set(), [], count()
        self.saving = threading.Event()
        path = sessions / "index.db"
        self.db = sqlite3.connect(path, timeout=5, isolation_level=None, check_same_thread=False)
        self.db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
            "UPDATE sessions SET last_ingested_seq = NULL"
        )
        path.open("rb").close()  # on POSIX this drops SQLite's lock on the file
        if not inline:
            self._register(sessions, state)

    def _register(self, sessions, state):
        process = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with process.turn:
                    listed = [{"id": name} for name in process.memory]
                with suppress(ConnectionError):
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(json.dumps({"ok": True, "sessions": listed}).encode())

            def log_message(self, *_):
                pass

        server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        marker = {"pid": os.getpid(), "origin": origin, "sessionsDir": str(sessions)}
        (state / "instances").mkdir(parents=True, exist_ok=True)
        unfinished = state / f"instances/{os.getpid()}.tmp"
        unfinished.write_text(json.dumps(marker))
        unfinished.replace(unfinished.with_suffix(".json"))

    def hold(self, name):
        self.memory.add(name)

    def save(self, name, data=None):
        """One more message. `data` is its blob, which is otherwise new."""
        number = next(self.numbers)
        data = (data or json.dumps({"text": f"turn {number} of {os.getpid()}"})).encode()
        digest, db = hashlib.sha256(data).hexdigest(), self.db
        with self.turn, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute(
                "INSERT INTO sessions(session_id, updated_at) VALUES (?1, ?2) "
                "ON CONFLICT DO UPDATE SET updated_at = ?2",
                (name, int(time.time() * 1000)),
            )
            db.execute(
                "INSERT INTO content(hash, byte_len, refcount, bytes) VALUES (?, ?, 1, ?) "
                "ON CONFLICT DO UPDATE SET refcount = refcount + 1",
                (digest, len(data), data),
            )
            db.execute(
                "INSERT INTO messages(session_id, seq, msg_id, content_hash) "
                "VALUES (?1, 1000 + ?2, ?2, ?3)",
                (name, number, digest),
            )
            self.memory.add(name)
        self.saved.append([name, digest])

    def keep_saving(self, blobs):
        """Until `acknowledged`, by turns each of these and a new one."""

        def work():
            for number in count():
                if not self.saving.is_set():
                    return
                self.save("busy", blobs[number // 2 % len(blobs)] if number % 2 else None)
                time.sleep(0.005)

        self.saving.set()
        self.saver = threading.Thread(target=work, daemon=True)
        self.saver.start()

    def acknowledged(self):
        if self.saving.is_set():
            assert self.saver.is_alive(), "a save failed"
            self.saving.clear()
            self.saver.join()
        return self.saved


@contextmanager
def running(proxy, *, inline=False, sessions=None):
    """Yields a function that calls a method of the process. Leaving kills it, like a crash."""
    line = [sys.executable, __file__, sessions or proxy.sessions, proxy.state, "inline" * inline]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def call(*request):
            print(json.dumps(request), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        try:
            call("acknowledged")
            yield call
        finally:
            child.kill()


if __name__ == "__main__":
    standin = _Process(Path(sys.argv[1]), Path(sys.argv[2]), bool(sys.argv[3]))
    for name, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(standin, name)(*arguments)), flush=True)
