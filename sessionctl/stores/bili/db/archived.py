"""Putting an archived session's rows back."""

import time
from contextlib import closing

from sessionctl.model import Session
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import proxies
from sessionctl.stores.bili.db import layout
from sessionctl.stores.bili.db.attachment import Lookout
from sessionctl.stores.bili.roots import Roots
from sessionctl.stores.rows import restoring


def restore(roots: Roots, session: Session, *, dry_run: bool) -> None:
    copy = restoring.copies_in(session.files).get(layout.FILE_NAME)
    if not copy:
        return
    running = proxies.ask_about(roots, time.time())
    if session.key in running.in_memory:
        raise SessionctlError(
            f"a running proxy has begun session {session.id} afresh, and would save over it; "
            "stop the proxy first"
        )
    with closing(Lookout(roots.database)) as lookout:
        restoring.restore_rows(
            [(layout.at(roots.database), copy)],
            [session.id],
            dry_run=dry_run,
            admit=lambda: lookout.require_wal(running.pids),
        )
