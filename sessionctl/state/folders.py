"""Every config and data folder that we have used. A changed XDG variable must hide none of them."""

import os

from sessionctl.state import known, paths, volumes


def _in_use(topic: str, current: str, usual: str) -> list[str]:
    """The current one first. Those whose volume is away are among them."""
    before = known.recall(topic, bool)
    now = {
        folder: True
        for folder in (*before, current)
        if folder != usual and (os.path.isdir(folder) or volumes.is_away(folder))
    }
    known.remember(topic, now, before)
    by_identity: dict[str, str] = {}
    for folder in (current, *reversed(now), usual):
        by_identity.setdefault(os.path.realpath(folder), folder)
    volumes.note(by_identity.values())
    return list(by_identity.values())


def config_dirs() -> list[str]:
    return _in_use("config-folders", paths.config_dir(), paths.usual_dirs()[0])


def data_dirs() -> list[str]:
    return _in_use("data-folders", paths.data_dir(), paths.usual_dirs()[1])
