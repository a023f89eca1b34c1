import ast
import pkgutil
from importlib import import_module

import pytest

import sessionctl

PACKAGES = [m.name for m in pkgutil.walk_packages(sessionctl.__path__, "sessionctl.") if m.ispkg]


@pytest.mark.parametrize("name", PACKAGES)
def test_no_package_uses_the_name_of_its_own_module_for_something_else(name):
    """Loading the module lazily would rebind that name in the middle of a run."""
    package = import_module(name)
    inside = {module.name for module in pkgutil.iter_modules(package.__path__)}
    with open(package.__file__, encoding="utf-8") as source:
        tree = ast.parse(source.read())
    bound = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module != name:
            bound |= {alias.asname or alias.name for alias in node.names}
    assert not bound & inside
