import pytest

from sessionctl.actions.search import copies


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """Files that a test has just written may go into the index."""
    monkeypatch.setattr(copies, "SETTLED_NS", -(10**9))


@pytest.fixture
def found(ctl):
    def search(*arguments, status=0):
        return [each["id"] for each in ctl.json("search", *arguments, status=status)["sessions"]]

    return search


@pytest.fixture
def reads(monkeypatch):
    """The ids of the sessions that were read from their files or archives."""
    ids, passages = [], copies.Copy.passages

    def watched(copy, opened, **options):
        ids.append(opened.id)
        return passages(copy, opened, **options)

    monkeypatch.setattr(copies.Copy, "passages", watched)
    return ids
