"""Answers the executable's messages for an implementation in this process."""

import socket
import traceback
from collections.abc import Callable
from pathlib import Path

from mambacheck._call import Call
from mambacheck._channel import PROTOCOL_VERSION, Reader, Source, Status, Verb, Writer
from mambacheck._command import InputError
from mambacheck._frameworks import Array
from mambacheck._function import Function, WrongResult
from mambacheck._implementation import Implementation
from mambacheck._runner import Runner

_FRAMES = 10  # the innermost ones


def traceback_of(error: BaseException) -> str:
    """Without the frames of this package, which are the same for every error."""
    report = traceback.TracebackException.from_exception(error)
    ours = Path(__file__).parent
    theirs = [
        frame
        for frame in report.stack
        if Path(frame.filename).parent != ours and "importlib" not in frame.filename
    ]
    report.stack[:] = theirs[-_FRAMES:]
    return "".join(report.format()).rstrip()


class _Server:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._call: Call | None = None
        self._function: Function | None = None  # that serves the call, once it is known
        self._inputs: dict[str, Array] = {}
        self._results: dict[str, Array] = {}

    def answer(self, message: Reader) -> Writer:
        verb, call = self._read(message)
        try:
            return self._perform(verb, call)
        except NotImplementedError as refusal:
            return Writer(Status.DECLINED).text(str(refusal) or "not implemented")
        except WrongResult as error:
            return Writer(Status.FAILED).text(str(error))
        except Exception as error:
            framework = self._runner.framework
            status = Status.FAILED if framework.is_sound() else Status.BROKEN
            device = self._runner.implementation.options.get("device", "cpu")
            given = f"{framework.name} tensors on {device}"
            text = f"it raised an exception, given {given}\n{traceback_of(error)}"
            return Writer(status).text(text)

    def _read(self, message: Reader) -> tuple[Verb, Call]:
        verb = Verb(message.number())
        if message.number():
            message.blob()  # the signature, which is for workers that know the profiles
            self._call, self._function = Call.parse(message.text()), None
        inputs = {}
        for _ in range(message.number()):
            name, source = message.text(), message.number()
            if source == Source.LAST_INPUT:
                inputs[name] = self._inputs[name]
            elif source == Source.LAST_RESULT:
                inputs[name] = self._results[message.text()]
            else:
                inputs[name] = message.tensor()
        self._inputs = inputs
        assert self._call is not None
        return verb, self._call

    def _perform(self, verb: Verb, call: Call) -> Writer:
        self._function = self._function or self._runner.choose(call, self._inputs)
        reply = Writer(Status.OK)
        if verb == Verb.SUPPORTS:
            return reply.text(self._runner.implementation.contract(call))
        results = self._runner.run(self._function, call, self._inputs)
        reply.number(self._runner.nanoseconds).number(len(results))
        for name, array in results.items():
            reply.text(name).tensor(array)
        self._results = results
        return reply


def serve(channel: socket.socket, load: Callable[[], Implementation]) -> None:
    """Returns once the executable has closed the channel."""
    channel.settimeout(None)
    try:
        try:
            implementation = load()
            server = _Server(Runner(implementation))
        except (NotImplementedError, InputError) as refusal:
            status = Status.INVALID if isinstance(refusal, InputError) else Status.DECLINED
            Writer(status).text(str(refusal)).send(channel)
            return
        greeting = Writer(Status.OK).number(PROTOCOL_VERSION).text(implementation.name)
        greeting.text(implementation.usual_sizes())
        for scope in implementation.scope().values():
            greeting.text(",".join(scope))
        greeting.send(channel)
        while True:
            server.answer(Reader(channel)).send(channel)
    except (EOFError, BrokenPipeError, ConnectionResetError):
        return
