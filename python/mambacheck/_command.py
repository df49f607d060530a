"""Finds and runs the executable, which does all the judging."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

Choice = str | Sequence[str]
FilePath = str | os.PathLike[str]

_COMPLAINT = "mambacheck: "


class InputError(ValueError):
    """A fault in what mambacheck was given, as opposed to one that it found."""


def prefix() -> Path:
    """The folder that has bin/, lib/ and include/."""
    package = Path(os.path.abspath(__file__)).parent
    # A wheel has them inside the package. A build has the package in lib/python.
    for folder in (package, package.parent.parent.parent):
        if (folder / "lib/mambacheck-worker").exists():
            return folder
    raise FileNotFoundError(
        f"{package} has no executable beside it; install the wheel, or put build/lib/python "
        "on PYTHONPATH"
    )


def executable() -> Path:
    return prefix() / "bin/mambacheck"


def cmake_dir() -> Path:
    """The value of mambacheck_DIR, for find_package(mambacheck)."""
    return prefix() / "lib/cmake/mambacheck"


def environment() -> dict[str, str]:
    return {"MAMBACHECK_PYTHON": sys.executable, **os.environ}


def choices(value: Choice | None) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str):
        return tuple(value.split(","))
    if not isinstance(value, Iterable):
        raise InputError(f"expected a name such as 'bf16', or a list of names, not {value!r}")
    return tuple(value)


def flags(**values: Choice | float | None) -> list[str]:
    """--name=value for each value that is given, and for each item of a list."""
    return [
        f"--{name}={item}"
        for name, value in values.items()
        if value is not None
        for item in (value if isinstance(value, list | tuple) else [value])
    ]


def _relay(stream: IO[str], complaints: list[str]) -> None:
    """Progress, and what an implementation prints, go on to our standard error."""
    for line in stream:
        if line.startswith(_COMPLAINT):
            complaints.append(line.removeprefix(_COMPLAINT).rstrip())
        else:
            sys.stderr.write(line)


def run(
    arguments: Sequence[FilePath],
    *,
    share: Sequence[int] = (),
    meanwhile: Callable[[], None] = lambda: None,
) -> str:
    """Returns what the command printed, whatever the verdict. It inherits the sockets `share`."""
    complaints: list[str] = []
    with (
        TemporaryFile("w+", encoding="utf-8", errors="replace") as printed,
        subprocess.Popen(
            [executable(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=environment(),
            pass_fds=share,
        ) as process,
    ):
        relay = threading.Thread(target=_relay, args=(process.stderr, complaints), daemon=True)
        relay.start()
        try:
            meanwhile()
            status = process.wait()
        finally:
            process.kill()
            relay.join(timeout=5)  # a worker's own child may be holding the pipe open
        if status == 2:
            raise InputError("\n".join(complaints) or "bad usage; see standard error")
        if status not in (0, 1, 3) or complaints:
            raise RuntimeError("\n".join(complaints) or f"mambacheck ended with status {status}")
        printed.seek(0)
        return printed.read()
