"""The two models under load. Each doubles its input `x`."""

from pathlib import Path

from onnx import TensorProto, helper, save

WIDTH = 64

_PYTHON_MODEL = """
class Model:
    def __init__(self, config):
        pass

    def __call__(self, inputs):
        return {"y": inputs["x"] * 2}

    def generate(self, inputs, context):
        for _ in range(4):
            yield {"y": inputs["x"] * 2}
"""


def write_models(folder: Path) -> dict[str, Path]:
    paths = {"onnx": folder / "doubler.onnx", "python": folder / "doubler.py"}
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", WIDTH]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "doubler", [x], [y])
    opsets = [helper.make_opsetid("", 20)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=9), paths["onnx"])
    paths["python"].write_text(_PYTHON_MODEL)
    return paths
