"""The calls of the conformance suite, with values in their inputs."""

import functools
import itertools
import zlib
from typing import NamedTuple

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.graph.graph import operand_of
from execsvc.ops.plan import plan
from execsvc.ops.table import find_op
from functions.xla.calls import CALLS as COMPILED_CALLS
from functions.xla.calls import COLUMN, CUBE, MASK, ROW, SQUARE, WIDE, Data, X, call
from functions.xla.values import DTYPES, awkward, ordinary

_ADDED = {
    "nonzero": [call(X), call(MASK)],
    "unique_values unique_counts unique_inverse unique_all": [call(X)],
    "eig eigvals": [call(SQUARE)],
    "conform_like": [call(CUBE, COLUMN), call(ROW, X)],
    "reshape_like": [call(X, WIDE)],
    "getitem": [call(X, MASK)],
    "repeat": [call(Data((2,)), Data((2,), "i8", "indices"))],
    "setitem add_at": [call(X, Data((3,), "?"), ROW)],
}
CALLS = {name: list(calls) for name, calls in COMPILED_CALLS.items()}
for _names, _calls in _ADDED.items():
    for _name in _names.split():
        CALLS.setdefault(_name, []).extend(_calls)

ALL_DTYPES = [*DTYPES, *map(np.dtype, ["i2", "i4", "u2", "u4", "c16"])]


def _mapped(change, kind, each):
    if type(each) in (list, tuple):
        return type(each)(_mapped(change, kind, part) for part in each)
    if type(each) is dict:
        return {key: _mapped(change, kind, part) for key, part in each.items()}
    return change(each) if isinstance(each, kind) else each


class Case(NamedTuple):
    op: str
    args: tuple
    kwargs: dict

    def changed(self, change, kind=np.ndarray):
        return Case(self.op, *_mapped(change, kind, (self.args, self.kwargs)))

    @property
    def arrays(self):
        found = []
        self.changed(found.append)
        return found

    @property
    def dtypes(self):
        """Of its inputs and its results."""
        inputs, attrs = find_op(self.op).bind(self.args, dict(self.kwargs))
        results = plan(self.op, tuple(map(operand_of, inputs)), attrs).outputs
        return [each.dtype for each in (*self.arrays, *results)]

    def is_valid(self):
        try:
            return bool(self.dtypes)
        except InvalidArgumentError:
            return False

    def run(self, s, handles):
        """Return a list of handles, given one for each of `arrays`."""
        remaining = iter(handles)
        _, args, kwargs = self.changed(lambda _: next(remaining))
        made = s.run(self.op, *args, **kwargs)
        return list(made) if isinstance(made, tuple | list) else [made]


def _filled(template, dtype):
    random = np.random.default_rng(0)
    return template.changed(
        lambda data: ordinary(data, np.dtype(data.dtype or dtype), random), Data
    )


def _valid(template, dtypes):
    if template.changed(lambda data: None, Data) == template:
        dtypes = dtypes[:1]  # It has no input to take a dtype.
    return filter(Case.is_valid, (_filled(template, dtype) for dtype in dtypes))


def cases_in(op, dtypes):
    return [case for each in CALLS[op] for case in _valid(Case(op, *each), dtypes)]


def typed_cases(op, count):
    """Each call in float32 and `count - 1` other dtypes, which change from call to call."""
    others = [each for each in ALL_DTYPES if each != np.float32]
    for turn, each in enumerate(CALLS[op], zlib.crc32(op.encode())):
        first = turn % len(others)
        dtypes = [np.dtype(np.float32), *others[first:], *others[:first]]
        yield from itertools.islice(_valid(Case(op, *each), dtypes), count)


def with_bad_values(case):
    """Zeros and negatives first; then NaN, infinities and the extremes too."""
    random = np.random.default_rng(0)
    for level in (0, 1) if case.arrays else ():
        changed = case.changed(functools.partial(awkward, level=level, random=random))
        if case.op == "searchsorted":
            haystack, *rest = changed.args
            changed = changed._replace(args=(haystack[np.argsort(haystack.astype(complex))], *rest))
        if changed.is_valid():
            yield changed


def edge_cases(op, calls):
    """Its first `calls` calls, with an empty axis, with one of length 1, and with no axes."""

    def resized(length, data):
        if length is None:
            return data._replace(shape=()) if data.form == "any" else data
        return data._replace(shape=tuple(length if n in (4, 12) else n for n in data.shape))

    for each, length in itertools.product(CALLS[op][:calls], (0, 1, None)):
        template = Case(op, *each).changed(functools.partial(resized, length), Data)
        yield from itertools.islice(_valid(template, ["f4", "i4"]), 1)
