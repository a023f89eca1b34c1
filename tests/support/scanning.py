"""Asking a store directly, without the engine."""

import time

from sessionctl.model import DAY, Policy, no_progress
from sessionctl.stores import open_store


def policy():
    return Policy(time.time(), 7 * DAY, 10**9, logs=True)


def scan(name, home=None):
    return open_store(name, home and str(home)).scan(policy(), no_progress)


def sessions(name, home=None):
    return {session.id: session for session in scan(name, home).inventory.sessions}


def survey(name):
    return scan(name).survey(False, no_progress)


def paths(session):
    return {file.path for file in session.files}
