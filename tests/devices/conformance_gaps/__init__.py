"""What each back end lacks, from its TOML file in this folder.

A `[[gap]]` has `ops` and `dtypes`: names between spaces, or "*" for all. It covers a call of one
of the ops that has an input or a result of one of the dtypes. Such a call must be refused with
`UnimplementedError`, and no other may be.
"""

import functools
import tomllib
from pathlib import Path
from typing import NamedTuple

from execsvc.devices import backend_of

_KINDS = {"U": "text", "S": "text", "T": "text", "M": "datetime64", "m": "timedelta64"}


def dtype_name(dtype):
    return "structured" if dtype.names else _KINDS.get(dtype.kind, dtype.name)


class Gap(NamedTuple):
    ops: list[str]
    dtypes: list[str]

    def covers(self, op, dtypes):
        return bool({"*", op} & {*self.ops} and {"*", *map(dtype_name, dtypes)} & {*self.dtypes})

    def as_row(self):
        cells = ["all" if names == ["*"] else f"`{'`, `'.join(names)}`" for names in self]
        return f"| {' | '.join(cells)} |"


@functools.cache
def gaps_of(backend):
    listed = tomllib.loads(Path(__file__).with_name(f"{backend}.toml").read_text())
    return [Gap(each["ops"].split(), each["dtypes"].split()) for each in listed.get("gap", [])]


def is_gap(device, op, dtypes):
    return any(gap.covers(op, dtypes) for gap in gaps_of(backend_of(device)))
