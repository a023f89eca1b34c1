"""Data moves one way, and the imports show it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import sessionctl
from sessionctl import stores

PACKAGE = Path(sessionctl.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}


def imports(module):
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in named)


def within(*packages):
    return [module for module in SOURCES if module.split(".")[1:2] in [[p] for p in packages]]


def test_there_are_no_import_cycles():
    graph = {module: set(imports(module)) & SOURCES.keys() for module in SOURCES}
    assert set(TopologicalSorter(graph).static_order()) == SOURCES.keys()


def test_only_the_cli_knows_typer_and_rich():
    users = {
        m for m in SOURCES if any(name.split(".")[0] in ("typer", "rich") for name in imports(m))
    }
    assert users <= set(within("cli"))


def test_the_engine_names_no_store():
    for module in within(
        "gc", "archive", "doctor", "system", "model", "sessions", "export", "cache"
    ):
        assert [
            n
            for n in imports(module)
            if n.startswith(("sessionctl.stores.bili", "sessionctl.stores.agents"))
        ] == []
        constants = {
            node.value for node in ast.walk(SOURCES[module]) if isinstance(node, ast.Constant)
        }
        assert not constants & set(stores.EVERY)


def test_stores_know_nothing_of_the_engine():
    above = set(within("gc", "archive", "doctor", "cli"))
    assert [module for module in within("stores", "system") if above & set(imports(module))] == []
