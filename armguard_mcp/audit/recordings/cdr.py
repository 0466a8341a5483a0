"""CDR, the encoding of ROS 2 messages, in its little-endian form.

The guard encodes a thousand messages a second beside its force monitor, and a plan has thousands of numbers. The
encoder of `mcap_ros2` visits each field in Python, so it serves the tests as an independent decoder instead.
"""

import struct
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from armguard_mcp.model.rotations import Array

_LITTLE_ENDIAN = b"\0\1\0\0"
# A number is aligned to its own size, counted from the end of those four bytes.
_ORIGIN = len(_LITTLE_ENDIAN)


class Encoder:
    """Builds one message, field by field. A `kind` is a `struct` code."""

    def __init__(self) -> None:
        self.data = bytearray(_LITTLE_ENDIAN)

    def put(self, kind: str, *values: float) -> Self:
        """Append numbers of one kind."""
        self.data += bytes((_ORIGIN - len(self.data)) % struct.calcsize(kind))
        self.data += struct.pack(f"<{len(values)}{kind}", *values)
        return self

    def text(self, text: str) -> Self:
        return self.octets(text.encode(errors="backslashreplace") + b"\0")

    def texts(self, texts: tuple[str, ...]) -> Self:
        self.put("I", len(texts))
        for text in texts:
            self.text(text)
        return self

    def octets(self, data: bytes) -> Self:
        self.put("I", len(data)).data += data
        return self

    def rows(self, values: ArrayLike, dtype: str = "<f8") -> Self:
        """Append a sequence of numbers or, for a table, of messages that each hold one row."""
        array = np.asarray(values, dtype)
        self.put("I", len(array))
        if array.size:
            self.data += bytes((_ORIGIN - len(self.data)) % array.itemsize) + array.tobytes()
        return self


class Decoder:
    """Takes one message apart, in the order of its fields."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, _ORIGIN

    def take(self, kind: str, count: int = 1) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{count}{kind}", self._data, self._advance(struct.calcsize(kind), count))

    def text(self) -> str:
        return self.octets()[:-1].decode()

    def texts(self) -> tuple[str, ...]:
        return tuple(self.text() for _ in range(*self.take("I")))

    def octets(self) -> bytes:
        start = self._advance(1, *self.take("I"))
        return self._data[start : self._at]

    def rows(self, width: int = 1, dtype: str = "<f8") -> Array:
        """Return a sequence's numbers, flat."""
        count = self.take("I")[0] * width
        start = self._advance(np.dtype(dtype).itemsize, count) if count else 0
        return np.frombuffer(self._data, dtype, count, start)

    def _advance(self, size: int, count: int) -> int:
        start = self._at + (_ORIGIN - self._at) % size
        self._at = start + size * count
        return start
