"""Small random changes to bytes, text and trees, so that most of a valid input stays valid."""

import re
from collections.abc import Sequence
from random import Random
from typing import Any

import msgpack

INTEGERS = (
    *(0, 1, 2, 3, -1, -2, 7, 16, 33, 65, 255, 256, 4097, 65536, 10**6 + 1),
    *(2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, 2**63, 2**64 - 1, -(2**31), -(2**63)),
)
FLOATS = (0.0, -0.0, 0.5, -1.5, 1.0, 1e-320, 1e19, 1e308, *map(float, ("inf", "-inf", "nan")))
TEXTS = ("", " ", "\0", "a", "é", "٣", "²", "\n", "\x1b[2J", "\u202e", "😀", "%s{}", "a" * 300)
VALUES: tuple[Any, ...] = (
    *(None, True, False, 0, 1, -1, 2**63, 0.5, float("nan"), "", "a", b"", b"a"),
    *([], [[]], [None], [0], [1, 2], ["a"], [{}], {}, {"a": 1}, {"": None}),
)
PUNCTUATION = (*"\"'[]{}<>=:,.-+/\\#%~_ \t\r\n", "[[", "]]", "[" * 1200, "\\ud800", "\\u0000")
NUMERALS = (*map(str, INTEGERS + FLOATS), "1e999", "0x10", "007", "1_0", "9" * 400, "9" * 5000)

_TOKEN = re.compile(r"\d+|[^\W\d]+|\s+|.", re.DOTALL)
_MARKERS = b"\x00\x01\x7f\x80\x81\x90\x91\xa0\xc0\xc1\xc4\xc6\xc7\xcb\xcf\xd6\xdb\xdc\xdd\xdf\xff"
_DEPTHS = (2, 31, 33, 200)


def pick(random: Random, among: Sequence[Any]) -> Any:
    """Like `random.choice`, at a third of its cost."""
    return among[int(random.random() * len(among))]


def rounds(random: Random) -> range:
    return range(pick(random, (1, 1, 1, 1, 2, 2, 4)))


def mutate_bytes(random: Random, data: bytes) -> bytes:
    for _ in rounds(random):
        at = random.randrange(len(data) + 1)
        head, tail, length = data[:at], data[at:], pick(random, (1, 1, 2, 4, 8, 32))
        match random.randrange(8):
            case 0 | 1 if tail:
                data = head + bytes([tail[0] ^ 1 << random.randrange(8)]) + tail[1:]
            case 2 | 3:
                data = head + bytes([pick(random, _MARKERS)]) + tail[1:]
            case 4:
                data = head + random.randbytes(length) + tail[length:]
            case 5:
                data = head + tail[length:]
            case 6:
                data = head + tail[:length] * pick(random, (1, 1, 3, 300)) + tail
            case _:
                data = head
    return data


def mutate_text(random: Random, text: str, words: Sequence[str]) -> str:
    """Change whole tokens, and mostly for others of their kind."""
    tokens = _TOKEN.findall(text) or [""]
    for _ in rounds(random):
        at = random.randrange(len(tokens))
        match random.randrange(8):
            case 0:
                tokens[at] = ""
            case 1:
                tokens[at] += pick(random, pick(random, (PUNCTUATION, TEXTS, words)))
            case 2:
                tokens[at] = pick(random, tokens) * pick(random, (1, 1, 2, 40))
            case _:
                plain = [index for index, token in enumerate(tokens) if token[:1].isalnum()]
                at = pick(random, plain) if plain else at
                tokens[at] = pick(random, NUMERALS if tokens[at].isdigit() else words)
    return "".join(tokens)


def mutate_tree(random: Random, tree: Any, words: Sequence[Any] = TEXTS) -> Any:
    """Return a changed copy of a nest of lists and dicts. `words` are plausible new parts."""
    for _ in rounds(random):
        tree = change_one(random, tree, words)
    return tree


def change_one(random: Random, node: Any, words: Sequence[Any]) -> Any:
    if isinstance(node, list | tuple | dict) and node and random.random() < 0.88:
        changed: Any = dict(node) if isinstance(node, dict) else list(node)
        key = pick(random, list(node) if isinstance(node, dict) else range(len(node)))
        changed[key] = change_one(random, changed[key], words)
        return changed
    roll = random.random()
    if roll < 0.25:
        return pick(random, pick(random, (VALUES, VALUES, words)))
    if roll < 0.27:
        for _ in range(pick(random, _DEPTHS)):
            node = [node]
        return node
    return _another_of_its_kind(random, node, words)


def _another_of_its_kind(random: Random, node: Any, words: Sequence[Any]) -> Any:
    match node:
        case bool():
            return not node
        case int():
            near = node + pick(random, (-1, 1)) if abs(node) < 2**62 else 0
            return pick(random, (near, pick(random, INTEGERS)))
        case float():
            return pick(random, FLOATS)
        case str():
            other = pick(random, TEXTS)
            return (
                pick(random, words) if random.random() < 0.7 else pick(random, (node, "")) + other
            )
        case bytes():
            return mutate_packed(random, node, words)
        case list() | tuple() if node:
            at = random.randrange(len(node))
            copies = [node[at]] * pick(random, (0, 0, 2, 2, 70))
            return pick(random, (node[:at], [*node[:at], *copies, *node[at + 1 :]]))
        case dict() if node:
            key, name = pick(random, list(node)), pick(random, words)
            others = {each: value for each, value in node.items() if each != key}
            added = {name if isinstance(name, str) else "a": node[key]}
            return pick(random, (others, others | added, node | added))
    return pick(random, pick(random, (VALUES, INTEGERS, FLOATS, words)))


def mutate_packed(random: Random, packed: bytes, words: Sequence[Any]) -> bytes:
    """Change what msgpack bytes hold, or now and then the bytes themselves."""
    if random.random() < 0.85:
        try:
            changed: bytes = msgpack.packb(mutate_tree(random, msgpack.unpackb(packed), words))
            return changed
        except (ValueError, TypeError, OverflowError):
            pass  # They are not msgpack, or the change is not.
    return mutate_bytes(random, packed)


def split(random: Random, data: bytes) -> list[bytes]:
    """Cut `data` as a network might."""
    cuts = sorted(random.randrange(len(data) + 1) for _ in range(pick(random, (0, 1, 2, 8))))
    pieces = (data[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True))
    return [piece for piece in pieces if piece]


def words_in(tree: Any) -> list[str]:
    """Return the keys and strings of a nest."""
    if isinstance(tree, dict):
        return words_in([*tree, *tree.values()])
    if isinstance(tree, list | tuple):
        return sorted({word for part in tree for word in words_in(part)})
    return [tree] if isinstance(tree, str) else []
