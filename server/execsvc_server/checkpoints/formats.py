"""The table of checkpoint formats."""

from collections.abc import Callable
from typing import NamedTuple

from execsvc.errors import InvalidArgumentError
from execsvc_server.checkpoints.npy import Npy, write_npy
from execsvc_server.checkpoints.npz import Npz, write_npz
from execsvc_server.checkpoints.reading import Contents, Source
from execsvc_server.checkpoints.safetensors import Safetensors, write_safetensors
from execsvc_server.checkpoints.writing import Draft, Write


class Format(NamedTuple):
    suffix: str
    open: Callable[[Source], Contents]
    write: Callable[[Write, Draft], None]
    options: tuple[str, ...]

    @property
    def has_names(self) -> bool:
        return "names" in self.options


FORMATS = (
    Format(".safetensors", Safetensors, write_safetensors, ("names", "metadata")),
    Format(".npz", Npz, write_npz, ("names", "compress")),
    Format(".npy", Npy, write_npy, ()),
)


def format_of(path: str, **options_given: bool) -> Format:
    found = next((each for each in FORMATS if path.lower().endswith(each.suffix)), None)
    if found is None:
        raise InvalidArgumentError(
            f"{path!r:.300} must end in .safetensors, .npz or .npy, which chooses the format; "
            "those that need pickle, such as .pt, are never read or written"
        )
    for option, is_given in options_given.items():
        if is_given and option not in found.options:
            raise InvalidArgumentError(f"{option}= does not apply to a {found.suffix} file")
    return found
