"""Finds the implementation that file.py:object or package.module:object names."""

import importlib
import importlib.util
import operator
import os
import sys
from pathlib import Path
from types import ModuleType

from mambacheck._command import InputError
from mambacheck._implementation import Implementation
from mambacheck._server import traceback_of


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError("no such file")
    path = path.resolve()
    # A file inside a package may import its siblings relatively.
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").exists() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    if len(parts) > 1:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_under_test"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _find(target: str) -> object:
    source, _, attribute = target.rpartition(":")
    if not source or not attribute:
        raise InputError("expected file.py:object, which names a function or an object in the file")
    sys.path.append(os.getcwd())
    is_file = source.endswith(".py")
    module = _import_file(Path(source)) if is_file else importlib.import_module(source)
    try:
        found = operator.attrgetter(attribute)(module)
    except AttributeError as error:
        raise InputError(f"{source} has no '{attribute}'") from error
    return found() if isinstance(found, type) else found


def load(target: str) -> Implementation:
    try:
        implementation = Implementation(_find(target))
        implementation.load_framework()
    except InputError as error:
        raise InputError(f"{target}: {error}") from error
    except NotImplementedError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{target}: {sys.executable} cannot load it\n{traceback_of(error)}"
        ) from error
    return implementation
