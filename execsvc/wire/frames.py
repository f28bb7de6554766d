"""Frames: a 32-bit length, then one msgpack array."""

import struct
from typing import Any

import msgpack

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.wire.limits import MAX_FRAME_BYTES, MAX_HANDSHAKE_FRAME_BYTES

Message = tuple[Any, ...]
"""The message's name, the id that it is about, then its fields."""

LENGTH = struct.Struct(">I")

_pack = msgpack.Packer().pack
_pack_length = LENGTH.pack


class ProtocolError(InvalidArgumentError):
    """The byte stream can no longer be trusted, so the connection ends."""


class OversizedFrameError(ResourceExhaustedError, ProtocolError):
    """A peer that has shaken hands sent a frame over the limit."""


def pack_frame(message: Message, limit: int = MAX_FRAME_BYTES) -> bytes:
    try:
        packed: bytes = _pack(message)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"cannot send {message[0]!r}: {error}") from None
    if len(packed) > limit:
        raise ResourceExhaustedError(
            f"the {message[0]!r} message takes {len(packed)} bytes, "
            f"but a frame holds at most {limit} (max_frame_bytes)"
        )
    return _pack_length(len(packed)) + packed


def unpack_message(packed: bytes) -> Message:
    try:
        message = msgpack.unpackb(packed, use_list=False)
    except (TypeError, ValueError) as error:
        reason = str(error) or type(error).__name__
        raise ProtocolError(f"malformed frame: it is not valid msgpack ({reason})") from None
    if (
        type(message) is not tuple
        or len(message) < 2
        or type(message[0]) is not str
        or type(message[1]) is not int
    ):
        raise ProtocolError("malformed frame: expected an array that starts with a name and an id")
    return message


def oversized_frame(length: int, limit: int) -> ProtocolError:
    fault = f"a frame of {length} bytes is over the limit of {limit}"
    if limit == MAX_HANDSHAKE_FRAME_BYTES:
        return ProtocolError(f"{fault}; is the peer speaking the execsvc protocol, without TLS?")
    return OversizedFrameError(f"{fault} (max_frame_bytes); large bodies go in a transfer")
