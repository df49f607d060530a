"""mambacheck.check()."""

import os
import socket
from typing import Unpack

from mambacheck._command import Choice, InputError, choices, flags
from mambacheck._implementation import Implementation, Options
from mambacheck._result import Result, judged
from mambacheck._server import serve


def resolve(target: object, options: Options) -> tuple[Implementation | str, list[str]]:
    """The implementation or its name, and the flags that select its cases."""
    if isinstance(target, str | os.PathLike):
        if extra := options.keys() - {"profile", "precision", "op"}:
            raise InputError(
                f"'{min(extra)}' cannot be set for {target}; in a Python file, name an "
                "Implementation that has it"
            )
        return os.fspath(target), flags(
            profile=options.get("profile"), precision=options.get("precision"), op=options.get("op")
        )
    found = Implementation(target, **options)
    return found, flags(**found.scope())


def check(
    implementation: object = None,
    *,
    properties: Choice | None = None,
    path: Choice | None = None,
    case: Choice | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> Result:
    """Checks every property of an implementation, on each path that it has.

    A function or an object runs in this process. A name, as on the command line, runs apart from
    it, and `timeout` then limits each call. `case` runs only the cases with these ids.
    """
    target, selection = resolve(implementation, options)
    arguments = flags(property=choices(properties), path=choices(path), seed=seed, timeout=timeout)
    arguments += selection if case is None else flags(case=case)
    if isinstance(target, str):
        return judged("check", [*arguments, "--", target])
    if not target.profiles and case is None:
        raise InputError("say whose conventions it follows, such as profile='mamba3'")
    if timeout is not None:
        raise InputError("a call in this process cannot be stopped; pass 'file.py:object' instead")

    ours, theirs = socket.socketpair()

    def answer() -> None:
        theirs.close()
        with ours:
            serve(ours, lambda: target)

    with ours, theirs:
        shared = theirs.fileno()
        return judged("check", [*arguments, f"fd:{shared}"], share=[shared], meanwhile=answer)
