import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sessionctl.demo.builder import ProxyHome
from tests.support.agents import Agents
from tests.support.running import Runner

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

KEPT_VARIABLES = {"PATH", "LANG", "PYTEST_CURRENT_TEST", "PYTHONPATH", "PYTHONPYCACHEPREFIX"}
KEPT_VARIABLES |= {"SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT"}  # Windows needs these


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets a throwaway home and temp folder, and no variable that names a real one."""
    for name in set(os.environ) - KEPT_VARIABLES:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home").resolve()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name, place in (("LOCALAPPDATA", "Local"), ("APPDATA", "Roaming")):
        monkeypatch.setenv(name, str(folder / "AppData" / place))
    # platformdirs asks Windows itself for these two, unless they are overridden.
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", os.environ["LOCALAPPDATA"])
    monkeypatch.setenv("WIN_PD_OVERRIDE_APPDATA", os.environ["APPDATA"])
    temp = str(tmp_path_factory.mktemp("temp").resolve())
    for name in ("TMPDIR", "TEMP", "TMP", "CLAUDE_CODE_TMPDIR"):
        monkeypatch.setenv(name, temp)
    monkeypatch.setattr(tempfile, "tempdir", temp)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def temp(home):
    """The folder that this test has for the system's temp folder."""
    return Path(os.environ["TMPDIR"])


@pytest.fixture
def proxy(home):
    built = ProxyHome(home)
    built.sessions.mkdir(parents=True)
    return built


@pytest.fixture
def agents(home):
    return Agents(home)


@pytest.fixture
def ctl(capfdbinary):
    return Runner(capfdbinary)
