"""Loads a `torch.export` or TorchScript file, inside a worker."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError, missing_extra
from execsvc.items.arrays import Array, to_torch
from execsvc.items.spec import Spec
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays
from execsvc_server.workers.torch_names import positions_of

try:
    import torch
    from torch.utils import _pytree as pytree
except ImportError:
    raise missing_extra("torch", "a PyTorch model") from None

logger = logging.getLogger("execsvc")


class TorchModel:
    def __init__(self, forward: Callable[[dict[str, Any]], dict[str, Any]], device: str) -> None:
        self._forward = forward
        self._device = device

    def __call__(self, inputs: Arrays) -> dict[str, Any]:
        given = {name: self._to_runtime(array) for name, array in inputs.items()}
        try:
            with torch.inference_mode():
                return self._to_host(self._forward(given))
        except (RuntimeError, AssertionError, IndexError, torch.jit.Error) as error:
            if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise
            # A graph has no bugs of its own to meet: its inputs were wrong.
            raise ValueError(str(error).strip().rpartition("\n")[2]) from error

    def _to_host(self, outputs: dict[str, Any]) -> dict[str, Any]:
        if self._device == "cpu":
            return outputs
        return {name: x.cpu() if torch.is_tensor(x) else x for name, x in outputs.items()}

    def _to_runtime(self, array: Array) -> Any:
        return array.tolist() if array.dtype.kind in "TO" else to_torch(array).to(self._device)


def load_torch(path: str, config: dict[str, Any]) -> tuple[TorchModel, Signature]:
    torch.set_num_threads(config["threads"])
    device = _device_for(config["name"], config["device"])
    load = _load_exported if path.lower().endswith(".pt2") else _load_script
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of deprecation, which is for whoever exports models.
        return load(path, config, device)


def _device_for(name: str, device: str) -> str:
    if device == "cpu" or torch.cuda.is_available():
        return device
    logger.warning("model %r runs on the CPU: it has device=%r, but torch has no GPU", name, device)
    return "cpu"


def _load_exported(path: str, config: dict[str, Any], device: str) -> tuple[TorchModel, Signature]:
    from torch.export.passes import move_to_device_pass

    with open(path, "rb") as file:
        program = move_to_device_pass(torch.export.load(file), device)
    examples = {node.name: node.meta.get("val") for node in program.graph.nodes}
    takes, gives = _user_arguments(program.graph_signature)
    inputs = _name_tensors("input", takes, [each.name for each in takes], examples, config)
    output_names = _output_names(program.call_spec.out_spec)
    outputs = _name_tensors("output", gives, output_names, examples, config)
    module, structure = program.module(), program.call_spec.in_spec
    constants = [getattr(each, "value", None) for each in takes]

    def forward(given: dict[str, Any]) -> dict[str, Any]:
        leaves = list(constants)
        for name, index in inputs.items():
            leaves[index] = given[name]
        arguments, keywords = pytree.tree_unflatten(leaves, structure)
        results = pytree.tree_leaves(module(*arguments, **keywords))
        return {name: results[index] for name, index in outputs.items()}

    taken = {name: examples[takes[index].name] for name, index in inputs.items()}
    given = {name: examples[gives[index].name] for name, index in outputs.items()}
    signature = Signature(
        "pytorch_export", _specs(taken), _specs(given), _axes(taken), _axes(given)
    )
    return TorchModel(forward, device), signature


def _user_arguments(signature: Any) -> tuple[list[Any], list[Any]]:
    return (
        [spec.arg for spec in signature.input_specs if spec.kind.name == "USER_INPUT"],
        [spec.arg for spec in signature.output_specs if spec.kind.name == "USER_OUTPUT"],
    )


def _output_names(structure: Any) -> list[str | None]:
    """The keys of a dict, or the fields of a named tuple, that the module returns."""
    result = pytree.tree_unflatten(list(range(structure.num_leaves)), structure)
    fields = result._asdict() if hasattr(result, "_asdict") else result
    names: list[str | None] = [None] * structure.num_leaves
    for name, index in fields.items() if isinstance(fields, Mapping) else ():
        if isinstance(index, int):
            names[index] = str(name)
    return names


def _name_tensors(
    side: str,
    arguments: list[Any],
    names: Sequence[str | None],
    examples: dict[str, Any],
    config: dict[str, Any],
) -> dict[str, int]:
    """Return each tensor's name, and its place among arguments that may also be constants."""
    places = [i for i, each in enumerate(arguments) if torch.is_tensor(examples.get(each.name))]
    positions = positions_of(side, [names[place] for place in places], config[f"{side}s"] or ())
    return {name: places[position] for name, position in positions.items()}


def _specs(tensors: dict[str, Any]) -> dict[str, Spec]:
    return {
        name: Spec(
            str(tensor.dtype).removeprefix("torch."),
            [size if isinstance(size, int) else None for size in tensor.shape],
        )
        for name, tensor in tensors.items()
    }


def _axes(tensors: dict[str, Any]) -> dict[str, tuple[str | None, ...]]:
    return {
        name: tuple(None if isinstance(size, int) else str(size) for size in tensor.shape)
        for name, tensor in tensors.items()
    }


def _load_script(path: str, config: dict[str, Any], device: str) -> tuple[TorchModel, Signature]:
    """The file names its arguments, but keeps neither dtypes nor shapes."""
    load: Any = torch.jit.load
    try:
        module = load(path, map_location=device).eval()
    except RuntimeError as error:
        raise InvalidArgumentError(
            f"{path} is not a TorchScript file ({str(error).partition('. ')[0]}); what torch.save "
            "writes needs a model.py to load it, and what torch.export.save writes ends in .pt2"
        ) from None
    parameters = module.forward.schema.arguments[1:]

    def forward(given: dict[str, Any]) -> dict[str, Any]:
        keywords = _script_arguments(parameters, given, list(config["inputs"] or ()))
        return _script_outputs(module(**keywords), list(config["outputs"] or ()))

    return TorchModel(forward, device), Signature("pytorch_libtorch")


def _script_arguments(
    parameters: Any, given: dict[str, Any], declared: list[str]
) -> dict[str, Any]:
    if len(parameters) == 1 and parameters[0].type.kind() == "DictType":
        return {parameters[0].name: given}
    positions = positions_of(
        "input", [each.name for each in parameters], declared or given, in_order=bool(declared)
    )
    arguments = {}
    for name, position in positions.items():
        parameter = parameters[position]
        if name in given:
            arguments[parameter.name] = given[name]
        elif not parameter.has_default_value():
            raise ValueError(f"the input INPUT__{position}, or {name!r}, is missing")
    if extra := [name for name in given if name not in positions]:
        raise ValueError(f"there is no input {extra[0]!r:.80}; it takes {list(positions)}")
    return arguments


def _script_outputs(result: Any, declared: list[str]) -> dict[str, Any]:
    if isinstance(result, Mapping):
        return dict(result)
    several = isinstance(result, tuple | list) and not all(isinstance(x, str) for x in result)
    results = list(result) if several else [result]
    names = getattr(result, "_fields", [None] * len(results))
    return {name: results[at] for name, at in positions_of("output", names, declared).items()}
