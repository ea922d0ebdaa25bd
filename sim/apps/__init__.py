"""Applications. Each module here is searched for them, so a new one is one file."""

import importlib
import pkgutil
from functools import cache
from importlib.metadata import entry_points
from inspect import isabstract
from typing import Any

from flowtruth.common.errors import explain_uncaught
from flowtruth.sim.apps.base import App, Experience, Port, Server

__all__ = ["App", "Experience", "Port", "Server", "shipped"]

explain_uncaught()  # every scenario script imports this before it can make a mistake


@cache
def shipped() -> dict[str, type[App]]:
    """Each application by its kind, with those that other packages name as entry points."""
    added = [entry.load() for entry in entry_points(group="flowtruth.apps")]
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    found = (item for name in names for item in vars(importlib.import_module(name)).values())
    return {
        item.kind(): item
        for item in (*added, *found)
        if isinstance(item, type) and issubclass(item, App) and not isabstract(item)
    }


def __getattr__(name: str) -> Any:
    for app in shipped().values() if name[0].isupper() else ():
        if app.__name__ == name:
            return app
    raise AttributeError(f"there is no application {name!r}")
