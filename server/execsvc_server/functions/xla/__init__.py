"""Compiles a graph with XLA. Importing this package does not import jax."""

import functools
from typing import TYPE_CHECKING

from execsvc.graph.graph import Graph
from execsvc_server.functions.xla.admission import check_graph
from execsvc_server.functions.xla.patience import within_time_limit
from execsvc_server.functions.xla.startup import start_jax

if TYPE_CHECKING:
    from execsvc_server.functions.xla.program import XlaProgram


def compile_with_xla(graph: Graph, max_memory: int, cpu_devices: int = 1) -> "XlaProgram":
    """Takes seconds. Raises UnimplementedError, with the reason, if NumPy must run the graph."""
    check_graph(graph, max_memory)
    start_jax(cpu_devices)
    from execsvc_server.functions.xla.program import XlaProgram

    return within_time_limit(functools.partial(XlaProgram, graph))
