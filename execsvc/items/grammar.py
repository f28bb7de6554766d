"""What layouts and specs share: limits, containers, shapes, and paths in errors."""

import math
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import msgpack

from execsvc.errors import Error, InvalidArgumentError, ResourceExhaustedError

ALIGNMENT = 16
MAX_DEPTH = 32
MAX_LAYOUT_BYTES = 2**20
MAX_RANK = 64

NESTED_TOO_DEEP = f"nested more than {MAX_DEPTH} deep, the most that max_nesting can allow"

Path = tuple[str | int, ...]


class Refusal(Exception):
    """Why one part of a tree is wrong.

    It gathers its path while the stack unwinds, so a walk that succeeds never pays for paths.
    """

    path: Path = ()
    error_type: type[Error] = InvalidArgumentError

    def prepend(self, key: str | int) -> None:
        self.path = (key, *self.path)

    def to_error(self, root: str) -> Error:
        return self.error_type(f"{format_path(root, self.path)}: {self}")


def format_path(root: str, path: Path) -> str:
    return root + "".join(f"[{reprlib.repr(key)}]" for key in path)


def aligned(offset: int) -> int:
    return (offset + ALIGNMENT - 1) & -ALIGNMENT


def too_deep() -> Refusal:
    refusal = Refusal(f"{NESTED_TOO_DEEP}, or contains itself; flatten it")
    refusal.error_type = ResourceExhaustedError
    return refusal


def check_nesting(depth: int, max_nesting: int) -> None:
    if depth > max_nesting:
        raise ResourceExhaustedError(
            f"the item is nested {depth} deep, but max_nesting is {max_nesting}; "
            "flatten it or raise max_nesting"
        )


def depth_of(tree: Any) -> int:
    """Return how many containers lie within each other: 0 for a leaf, 1 for a dict of leaves."""
    kind = type(tree)
    if kind is dict or kind is tuple or kind is list:
        return 1 + max(map(depth_of, tree.values() if kind is dict else tree), default=0)
    return 0


def too_large(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the {what} takes more than {MAX_LAYOUT_BYTES} bytes to describe; "
        "use an array instead of a huge list or dict"
    )


def new_packer(default: Callable[[Any], Any] | None = None) -> msgpack.Packer:
    # The default buffer is large enough to cost more than packing a small message.
    return msgpack.Packer(default=default, buf_size=256)  # type: ignore[call-arg, unused-ignore]


def pack_description(node: object, what: str, default: Callable[[Any], Any] | None = None) -> bytes:
    try:
        packed: bytes = new_packer(default).pack(node)
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(
            f"the {what} has the name {reprlib.repr(error.object)}, which is not valid Unicode"
        ) from None
    if len(packed) > MAX_LAYOUT_BYTES:
        raise too_large(what)
    return packed


def unpack_description(packed: bytes, what: str) -> Any:
    """Unpack an untrusted layout or spec, with tuples for msgpack's arrays."""
    if type(packed) is not bytes:
        raise InvalidArgumentError(f"a {what} must be bytes, not {type(packed).__name__}")
    if len(packed) > MAX_LAYOUT_BYTES:
        raise too_large(what)
    try:
        if len(packed) > 256:
            require_complete(packed)
        return msgpack.unpackb(packed, use_list=False, max_map_len=0, max_ext_len=0)
    except (ValueError, msgpack.UnpackException) as error:
        raise InvalidArgumentError(f"malformed {what}: {explain(error)}") from None


def require_complete(packed: bytes | memoryview) -> None:
    """Raise msgpack's error for truncated data, whose headers would each reserve a long array."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(packed))
    unpacker.feed(packed)
    unpacker.skip()


def explain(error: Exception) -> str:
    """Some of msgpack's errors have no text."""
    return str(error) or f"invalid msgpack ({type(error).__name__})"


def parse_tree(node: Any, parse_leaf: Callable[[Any], Any], depth: int = 0) -> Any:
    """Turn untrusted container nodes into tuples, lists and dicts, visiting leaves in order."""
    if type(node) is not tuple or not node or node[0] not in ("tuple", "list", "dict"):
        return parse_leaf(node)
    if depth >= MAX_DEPTH:
        raise ResourceExhaustedError(f"containers are {NESTED_TOO_DEEP}")
    match node:
        case ("tuple" | "list" as kind, tuple(children)):
            parsed = [parse_tree(child, parse_leaf, depth + 1) for child in children]
            return tuple(parsed) if kind == "tuple" else parsed
        case ("dict", tuple(keys), tuple(children)):
            if any(type(key) is not str for key in keys) or len(set(keys)) != len(keys):
                raise InvalidArgumentError("a dict's keys must be distinct strings")
            if len(keys) != len(children):
                raise InvalidArgumentError(f"a dict has {len(keys)} keys for {len(children)} nodes")
            return {
                key: parse_tree(child, parse_leaf, depth + 1)
                for key, child in zip(keys, children, strict=True)
            }
    raise unknown_node(node)


def unknown_node(node: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"{reprlib.repr(node)} is not a known node")


def parse_shape(shape: Any, itemsize: int) -> tuple[int, ...]:
    """Return `shape` if NumPy can make an array of it."""
    if type(shape) is not tuple or any(type(size) is not int or size < 0 for size in shape):
        raise InvalidArgumentError(f"{reprlib.repr(shape)} is not a shape")
    if len(shape) > MAX_RANK:
        raise InvalidArgumentError(f"a shape has {len(shape)} dimensions; the limit is {MAX_RANK}")
    # NumPy leaves out the zeros too, so even an empty array can be too large.
    if math.prod(filter(None, shape)) * max(itemsize, 1) >= 2**63:
        raise InvalidArgumentError(f"the shape {list(shape)} is too large for any array")
    return shape


def assemble(tree: Any, leaves: Iterator[Any]) -> Any:
    """Return `tree`'s containers around the next of `leaves`."""
    # Exact types, because an ArrayType leaf is a tuple too.
    kind = type(tree)
    if kind is dict:
        return {key: assemble(child, leaves) for key, child in tree.items()}
    if kind is tuple or kind is list:
        return kind([assemble(child, leaves) for child in tree])
    return next(leaves)


def describe_part(part: Any) -> str:
    """Name a part of a layout's tree for an error message."""
    kind = type(part)
    if kind is dict:
        return f"a dict with keys {_KEYS.repr(sorted(part))}"
    if kind is tuple or kind is list:
        return f"a {kind.__name__} of {len(part)}"
    if part is object:
        return "a column of mixed plain values"
    if part is type(None):
        return "None"
    return f"a Python {part.__name__}" if kind is type else str(part)


_KEYS = reprlib.Repr()
_KEYS.maxlist = 32
