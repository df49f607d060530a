"""_worker.py TARGET: the script that the executable starts for file.py:object."""

import os
import struct
import sys


def refuse(reason: str) -> None:
    """A greeting of Status.INVALID, for when _channel cannot be imported."""
    text = os.fsencode(reason)
    os.write(3, struct.pack("=4q", 0x6B6361626D616D, 16 + len(text), 4, len(text)) + text)


def main() -> None:
    package = os.path.dirname(os.path.abspath(__file__))
    if sys.path and os.path.samefile(sys.path[0] or ".", package):
        del sys.path[0]  # or our modules would hide the user's
    target = sys.argv.pop()

    import faulthandler
    import importlib.util
    import signal
    import socket

    # Any interpreter may be running this.
    if sys.hexversion < 0x030B0000 or importlib.util.find_spec("numpy") is None:
        refuse(f"{sys.executable} is not Python 3.11 or later with NumPy; set MAMBACHECK_PYTHON")
        return
    # The copy of the package that belongs to this executable, whether or not it is installed.
    spec = importlib.util.spec_from_file_location("mambacheck", f"{package}/__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["mambacheck"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["mambacheck"])
    from mambacheck._channel import WORKER_DESCRIPTOR
    from mambacheck._load import load
    from mambacheck._server import serve

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback
    faulthandler.enable()  # a crash in native code does
    sys.stdout = sys.stderr  # which is the same file, and is flushed at each line
    with socket.socket(fileno=WORKER_DESCRIPTOR) as channel:
        channel.set_inheritable(False)
        serve(channel, lambda: load(target))


if __name__ == "__main__":
    main()
