"""The encoding of messages to and from the executable. See backends/worker/message.hpp."""

import socket
import struct
from enum import IntEnum

import numpy as np

from mambacheck._frameworks import DTYPES, Array, dtype_name

PROTOCOL_VERSION = 1
WORKER_DESCRIPTOR = 3

_MAGIC = 0x6B6361626D616D
_NUMBER = struct.Struct("=q")
_HEADER = struct.Struct("=qq")


class Verb(IntEnum):
    SUPPORTS = 0
    RUN = 1


class Status(IntEnum):
    OK = 0
    DECLINED = 1
    FAILED = 2
    BROKEN = 3
    INVALID = 4


class Source(IntEnum):
    LAST_INPUT = 0
    LAST_RESULT = 1
    ATTACHED = 2


class Writer:
    def __init__(self, status: Status) -> None:
        self._parts = [_NUMBER.pack(status)]

    def number(self, value: int) -> "Writer":
        self._parts.append(_NUMBER.pack(value))
        return self

    def blob(self, value: bytes) -> "Writer":
        self._parts += (_NUMBER.pack(len(value)), value)
        return self

    def text(self, value: str) -> "Writer":
        return self.blob(value.encode(errors="replace"))

    def tensor(self, value: Array) -> "Writer":
        self.text(dtype_name(value.dtype)).number(value.ndim)
        for size in value.shape:
            self.number(size)
        return self.blob(value.tobytes())

    def send(self, channel: socket.socket) -> None:
        header = _HEADER.pack(_MAGIC, sum(map(len, self._parts)))
        channel.sendall(b"".join([header, *self._parts]), socket.MSG_NOSIGNAL)


class Reader:
    def __init__(self, channel: socket.socket) -> None:
        """Waits for a message. Raises EOFError once the executable has gone."""
        magic, length = _HEADER.unpack(_receive(channel, _HEADER.size))
        if magic != _MAGIC:
            raise ConnectionError("mambacheck sent bytes that are no message")
        self._body = _receive(channel, length)
        self._at = 0

    def number(self) -> int:
        (value,) = _NUMBER.unpack_from(self._body, self._at)
        self._at += _NUMBER.size
        return int(value)

    def blob(self) -> memoryview:
        length = self.number()
        self._at += length
        return self._body[self._at - length : self._at]

    def text(self) -> str:
        return str(self.blob(), "utf-8")

    def tensor(self) -> Array:
        dtype = DTYPES[self.text()]
        shape = [self.number() for _ in range(self.number())]
        return np.frombuffer(self.blob(), dtype).reshape(shape)


def _receive(channel: socket.socket, count: int) -> memoryview:
    whole = rest = memoryview(bytearray(count))
    while rest:
        received = channel.recv_into(rest)
        if received == 0:
            raise EOFError
        rest = rest[received:]
    return whole
