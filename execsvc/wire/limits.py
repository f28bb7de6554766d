"""The protocol's fixed numbers, which both sides must agree on."""

PROTOCOL_VERSION = 1

MAX_FRAME_BYTES = 4 * 2**20
LEAST_FRAME_LIMIT = 2**16
"""The lowest that a daemon may set `max_frame_bytes`."""
MAX_HANDSHAKE_FRAME_BYTES = 4096
MAX_CHUNK_BYTES = 2**20
MAX_OPEN_TRANSFERS = 4096

INLINE_BYTES = 32 * 2**10
"""Smaller bodies ride inside the frame, where copying them costs less than managing a slot."""

BURST_HEADER_BYTES = 8

DAMAGED_LAYOUT = b""
"""Stands for an item that failed its checksum. Its body is the error's text."""

MAX_NAME_CHARACTERS = 255
MAX_PROGRAM_CHARACTERS = 64
MAX_REASON_CHARACTERS = 8192
MAX_PEEKED_ITEMS = 10_000
MAX_WINDOW_ITEMS = 2**20
MAX_BATCH_ITEMS = 1_000_000
MAX_GATHERED_OPS = 32
MAX_COUNT = 2**63 - 1

PAGE_BYTES = 2**16
"""Slots start and end on multiples of this, the largest page size in use."""


def slot_size(nbytes: int) -> int:
    """Round up to one of four sizes for each doubling, so that similar items share slots."""
    step = max(PAGE_BYTES, 1 << max(0, nbytes.bit_length() - 3))
    return max(step, -(-nbytes // step) * step)
