import pytest

from sessionctl.stores.agents import claude, settings


@pytest.fixture(autouse=True)
def machine(home, monkeypatch):
    """The folder that stands in for each agent's machine-wide settings."""
    folder = home / "machine"
    for module in (claude, settings):
        monkeypatch.setattr(module, "by_os", lambda **_: str(folder))
    return folder
