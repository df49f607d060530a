"""_worker.py TARGET: the script that the executable starts for file.py:object."""

import os
import sys


def main() -> None:
    package = os.path.dirname(os.path.abspath(__file__))
    if sys.path and os.path.samefile(sys.path[0] or ".", package):
        del sys.path[0]  # or our modules would hide the user's
    target = sys.argv.pop()

    import faulthandler
    import importlib.util
    import signal
    import socket

    # The copy of the package that belongs to this executable, whether or not it is installed.
    spec = importlib.util.spec_from_file_location("mambacheck", f"{package}/__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["mambacheck"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules["mambacheck"])
    except ImportError as error:
        sys.exit(
            f"{sys.executable}: {error}. It must be Python 3.11 or later, with numpy and "
            "ml_dtypes; MAMBACHECK_PYTHON chooses another."
        )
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
