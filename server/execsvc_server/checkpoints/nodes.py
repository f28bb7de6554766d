"""The nodes that save, load and restore. Each runs on its stream's thread, never on the loop."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.graph.definition import Update
from execsvc.items.arrays import Array
from execsvc.items.arraytype import ArrayType
from execsvc_server.checkpoints.npy import ONLY
from execsvc_server.checkpoints.reading import MAX_ARRAYS
from execsvc_server.checkpoints.safetensors import METADATA
from execsvc_server.checkpoints.stored import Checkpoint
from execsvc_server.checkpoints.writing import Draft, Tensor
from execsvc_server.devices.leaving import host_item
from execsvc_server.functions.variables import Held, VariableTable
from execsvc_server.memory.budget import Budget
from execsvc_server.streams.nodes import CommittingNode
from execsvc_server.streams.values import Value

Key = str | None
"""An array's name in a checkpoint. None stands for all that is saved or restored."""


class Binding(NamedTuple):
    key: Key
    variable: str
    type: ArrayType


class Scene(NamedTuple):
    checkpoint: Checkpoint
    variables: VariableTable
    budget: Budget


class _CheckpointNode(CommittingNode):
    __slots__ = ("_scene",)
    verb = ""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value], scene: Scene) -> None:
        super().__init__(inputs, outputs)
        self._scene = scene

    @property
    def op(self) -> str:
        return f"{self.verb} of {self._scene.checkpoint.path!r:.200}"

    def compute(self, only_if_cheap: bool) -> bool:
        if only_if_cheap:
            return False
        outputs = self.outputs
        result = self._work()
        for output in outputs:
            output.fill(result, None)  # Each array that was loaded carries its own charge.
        return True

    def _work(self) -> Any:
        raise NotImplementedError

    def _name_for(self, key: Key) -> str:
        format = self._scene.checkpoint.format
        if format.has_names and key is None:
            raise InvalidArgumentError(
                f"the arrays of a {format.suffix} file have names; pass a dict, or use .npy"
            )
        if not format.has_names and key is not None:
            raise InvalidArgumentError(
                "an .npy file holds one array, with no name; for a dict use .safetensors or .npz"
            )
        return ONLY if key is None else key


class LoadNode(_CheckpointNode):
    __slots__ = ("_names", "_with_metadata")
    verb = "load"

    def __init__(
        self,
        outputs: Sequence[Value],
        scene: Scene,
        names: Sequence[str] | None,
        with_metadata: bool,
    ) -> None:
        super().__init__((), outputs, scene)
        self._names = names
        self._with_metadata = with_metadata

    def _work(self) -> Any:
        checkpoint, _, budget = self._scene
        with checkpoint.opened(budget, self) as contents:
            names = list(contents.entries) if self._names is None else self._names
            checkpoint.check_names(contents, names)
            arrays: dict[str, Any] = contents.read(names)
        if self._with_metadata:
            arrays[METADATA] = contents.metadata
        return arrays if checkpoint.format.has_names else arrays[ONLY]


class RestoreNode(_CheckpointNode):
    __slots__ = ("_bindings",)
    verb = "restore"

    def __init__(self, outputs: Sequence[Value], scene: Scene, bindings: Sequence[Binding]) -> None:
        super().__init__((), outputs, scene)
        self._bindings = {self._name_for(each.key): each for each in bindings}
        if len({each.variable for each in self._bindings.values()}) != len(bindings):
            raise InvalidArgumentError("a restore names the same variable, or array, twice")

    def _work(self) -> None:
        checkpoint, variables, budget = self._scene
        bindings, names = self._bindings, list(self._bindings)
        _read_together(variables, list(bindings.values()))  # One that is gone costs no reading.
        with checkpoint.opened(budget, self) as contents:
            checkpoint.check_names(contents, names)
            for name, binding in bindings.items():
                self._check_type(name, contents.entries[name].type, binding)
            arrays = contents.read(names)
        updates = [Update(each.variable, False) for each in bindings.values()]
        values = [Held(_in_order_of(bindings[name].type, arrays[name]), None) for name in names]
        variables.update(updates, values, budget, self)

    def _check_type(self, name: str, found: ArrayType, binding: Binding) -> None:
        wanted = binding.type
        if found.shape != wanted.shape or not (
            found.dtype == wanted.dtype or _is_swapped(found.dtype, wanted.dtype)
        ):
            raise InvalidArgumentError(
                f"variable {binding.variable!r} holds {wanted}, but {name or 'the array'!r:.80} in "
                f"{self._scene.checkpoint.path!r} is {found}; a restore casts nothing, "
                "and has changed no variable"
            )


class SaveNode(_CheckpointNode):
    __slots__ = ("_bindings", "_compress", "_keys", "_metadata")
    verb = "save"

    def __init__(
        self,
        parts: Sequence[tuple[Key, Value]],
        outputs: Sequence[Value],
        scene: Scene,
        bindings: Sequence[Binding],
        metadata: Mapping[str, str] | None,
        compress: bool,
    ) -> None:
        super().__init__([value for _, value in parts], outputs, scene)
        self._keys = [key for key, _ in parts]
        self._bindings = bindings
        self._metadata = metadata
        self._compress = compress

    def _work(self) -> None:
        checkpoint, variables, budget = self._scene
        inputs = self.inputs
        # A variable's array is replaced and never changed, so holding it is the snapshot.
        held = _read_together(variables, self._bindings)
        parts = dict(zip(self._keys, inputs, strict=True))
        parts |= {each.key: Value.of(*old) for each, old in zip(self._bindings, held, strict=True)}
        found, metadata = self._opened_up(parts)
        tensors = {self._name_for(key): _tensor(key, value) for key, value in found.items()}
        if not (tensors or checkpoint.format.has_names) or len(tensors) > MAX_ARRAYS:
            raise InvalidArgumentError(
                f"cannot save {len(tensors)} arrays: an .npy file holds one, "
                f"and the others at most {MAX_ARRAYS}"
            )
        checkpoint.replace(Draft(tensors, metadata, self._compress, budget), self)

    def _opened_up(
        self, parts: dict[Key, Value]
    ) -> tuple[dict[Key, Value], Mapping[str, str] | None]:
        """Lay the named parts over the dict, if any, that was carried or that a handle holds."""
        whole, metadata = parts.get(None), self._metadata
        if whole is None or _type_of(whole) or not isinstance(item := host_item(whole), dict):
            return parts, metadata
        found: dict[Key, Value] = {key: Value.of(part, whole.owner) for key, part in item.items()}
        if isinstance(loaded := item.get(METADATA), dict):
            del found[METADATA]
            metadata = checked_metadata(loaded) if metadata is None else metadata
        return found | {key: value for key, value in parts.items() if key is not None}, metadata


def checked_metadata(metadata: dict[Any, Any]) -> dict[str, str]:
    if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
        raise InvalidArgumentError("metadata must be a dict of str to str")
    return metadata


def _read_together(variables: VariableTable, bindings: Sequence[Binding]) -> list[Held]:
    return variables.read([each.variable for each in bindings], [each.type for each in bindings])


def _type_of(value: Value) -> ArrayType | None:
    operand = value.operand or getattr(value.data, "operand", None)
    if isinstance(operand, type):
        number = _fetch(value)
        return None if number.dtype.hasobject else ArrayType(number.dtype, ())
    return operand if isinstance(operand, ArrayType) else None


def _tensor(key: Key, value: Value) -> Tensor:
    if (kind := _type_of(value)) is None:
        raise InvalidArgumentError(
            f"a checkpoint holds only arrays, but {'the item' if key is None else repr(key):.80} "
            f"is a {type(host_item(value)).__name__}"
        )
    return Tensor(kind, functools.partial(_fetch, value))


def _fetch(value: Value) -> Array:
    return np.asarray(host_item(value))


def _is_swapped(found: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    return found.kind in "iufc" and found.newbyteorder() == wanted


def _in_order_of(wanted: ArrayType, array: Array) -> Array:
    """Safetensors is little-endian, whatever the variable that was saved."""
    return array if array.dtype == wanted.dtype else array.byteswap(inplace=True).view(wanted.dtype)
