"""The names by which functions, settings and plugins switch the passes."""

from collections.abc import Collection, Iterable

from execsvc.checks import nearest_word
from execsvc.errors import InvalidArgumentError

PRUNING = "pruning"
FOLDING = "constant_folding"
ARITHMETIC = "arithmetic_simplification"
SUBEXPRESSIONS = "common_subexpressions"
BUFFERS = "buffer_reuse"

BUILT_IN = (PRUNING, FOLDING, ARITHMETIC, SUBEXPRESSIONS, BUFFERS)


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            nearest = nearest_word(name, known, likeness=0)
            raise InvalidArgumentError(
                f"there is no optimizer {name!r:.80}; the nearest is {nearest!r} "
                "(that of a plugin needs the daemon's setting `plugin`)"
            )
