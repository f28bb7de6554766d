"""How a function's author wants it optimized and compiled."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from execsvc.errors import InvalidArgumentError

MAX_SIGNATURES = 64
"""Of one function. Past this, the one that was used least lately goes."""

_MAX_CHOICES = 256
_SWITCHES: dict[object, bool | None] = {"on": True, "off": False, "default": None, None: None}


class Options(NamedTuple):
    jit: bool | None = None
    """None leaves it to the daemon's setting."""

    optimizers: Mapping[str, bool] = {}
    """By name. One that is left out has its default."""

    @classmethod
    def checked(cls, jit: Any, optimizers: Any) -> "Options":
        if jit is not None and type(jit) is not bool:
            raise InvalidArgumentError(f"jit must be True, False or None, not {jit!r:.40}")
        optimizers = {} if optimizers is None else optimizers
        if not isinstance(optimizers, Mapping) or len(optimizers) > _MAX_CHOICES:
            raise InvalidArgumentError('optimizers must be a dict, such as {"pruning": "off"}')
        chosen = {name: _switch(name, choice) for name, choice in optimizers.items()}
        return cls(jit, {name: choice for name, choice in chosen.items() if choice is not None})


def _switch(name: object, choice: Any) -> bool | None:
    if type(name) is str and type(choice) is bool:
        return choice
    if type(name) is str and isinstance(choice, str | None) and choice in _SWITCHES:
        return _SWITCHES[choice]
    raise InvalidArgumentError(
        f"optimizer {name!r:.80} must be 'on', 'off' or 'default', not {choice!r:.40}"
    )
