"""torch's exceptions, as the service's."""

import contextlib
from collections.abc import Iterator, Sequence

import torch

from execsvc.errors import Error, InvalidArgumentError, ResourceExhaustedError, UnimplementedError

_NO_MEMORY = (MemoryError, torch.OutOfMemoryError)
# Only CUDA's caching allocator has an exception of its own.
_SIGNS_OF_NO_MEMORY = (
    "allocate memory",
    "enough memory",
    "out of memory",
    "alloc_failed",
    "bad_alloc",
)
_SIGNS_OF_A_BROKEN_GPU = ("cuda error", "cudnn_status", "cusolver error", "cufft error")


@contextlib.contextmanager
def translating(
    what: str, device: str, nbytes: int, inputs: Sequence[object] = ()
) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (MemoryError, IndexError, ValueError, TypeError, ArithmeticError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        if _is_lack_of_memory(error):
            raise ResourceExhaustedError(
                f"{what} ran out of memory on {device}; its outputs need up to {nbytes} bytes"
            ) from None
        if isinstance(error, NotImplementedError) or "not implemented for" in reason:
            raise UnimplementedError(
                f"{what}{_dtypes_of(inputs)} is not implemented on {device}: {reason}; "
                "run it on cpu:0"
            ) from None
        if any(sign in reason.lower() for sign in _SIGNS_OF_A_BROKEN_GPU):
            raise
        # The rule accepted the shapes and dtypes, so what is refused is a value.
        raise InvalidArgumentError(f"{what}: {reason}") from None


def _is_lack_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    # The guard of a plugin's kernel wraps what that raised.
    is_typed = any(isinstance(each, _NO_MEMORY) for each in (error, error.__context__))
    return is_typed or any(sign in text for sign in _SIGNS_OF_NO_MEMORY)


def _dtypes_of(inputs: Sequence[object]) -> str:
    names = [str(x.dtype).removeprefix("torch.") for x in inputs if isinstance(x, torch.Tensor)]
    return f" of {' and '.join(dict.fromkeys(names))}" if names else ""
