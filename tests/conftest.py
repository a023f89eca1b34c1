import os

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

KEPT_VARIABLES = {"PATH", "LANG", "TMPDIR", "SYSTEMROOT", "PYTHONPATH", "PYTEST_CURRENT_TEST"}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets a throwaway home, and no variable that could lead to a real one."""
    for name in set(os.environ) - KEPT_VARIABLES:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home").resolve()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(folder / "AppData"))
    monkeypatch.chdir(folder)
    return folder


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
