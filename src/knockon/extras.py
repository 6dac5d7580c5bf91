"""Libraries that only some inputs need."""

from importlib import import_module
from types import ModuleType

from knockon.errors import InputError


def extra(module: str, group: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}. Install it with: pip install 'knockon[{group}]'") from None
