"""What may be stored in a variable, which both sides check."""

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType


def check_update(name: str, held: ArrayType, given: object) -> None:
    if given != held:
        raise InvalidArgumentError(
            f"variable {name!r} holds {held}, so it cannot take {given}; an update keeps the "
            "dtype and the shape, and casts nothing"
        )
