"""ONNX Runtime. An expression adds nodes to a graph and returns the names of its outputs."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime.capi import _pybind_state as runtime

from ..arrays import HALF_TYPES, Array, type_name, widen
from ..problem import Problem
from . import Call, Unsupported

IR_VERSION = 10
REFUSALS = (runtime.Fail, runtime.InvalidArgument, runtime.InvalidGraph, runtime.NotImplemented)


def element_type(array: Array) -> int:
    if type_name(array) == "bf16":
        return int(TensorProto.BFLOAT16)
    return int(helper.np_dtype_to_tensor_dtype(array.dtype))


def memory_order(array: Array) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: (-array.strides[axis], -array.shape[axis]))


class Graph:
    """Values have logical shapes. ONNX has no strides, so layouts become nodes to optimise away."""

    def __init__(self) -> None:
        self.opset = 21
        self.inputs: dict[str, Array] = {}
        self.outputs: dict[str, Array] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._names = (f"v{number}" for number in itertools.count())

    def node_with_outputs(
        self, count: int, kind: str, *inputs: str, **attributes: Any
    ) -> list[str]:
        names = list(itertools.islice(self._names, count))
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.node_with_outputs(1, kind, *inputs, **attributes)[0]

    def constant(self, array: Array) -> str:
        name = next(self._names)
        tensor = TensorProto(
            name=name, data_type=element_type(array), dims=array.shape, raw_data=array.tobytes()
        )
        self._constants.append(tensor)
        return name

    def integers(self, values: int | Sequence[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def input(self, array: Array) -> str:
        order = memory_order(array)
        view = array.transpose(order)
        padded = [outer // inner for outer, inner in itertools.pairwise(view.strides)]
        value = next(self._names)
        self.inputs[value] = np.lib.stride_tricks.as_strided(view, (view.shape[0], *padded))
        if self.inputs[value].shape != view.shape:
            value = self.node(
                "Slice", value, self.integers([0] * view.ndim), self.integers(view.shape)
            )
        return self._transpose(value, np.argsort(order).tolist())

    def output(self, value: str, array: Array) -> None:
        order = memory_order(array)
        self.outputs[self._transpose(value, order)] = array.transpose(order)

    def _transpose(self, value: str, order: list[int]) -> str:
        return value if order == sorted(order) else self.node("Transpose", value, perm=order)

    def serialize(self) -> bytes:
        def describe(arrays: dict[str, Array]) -> list[Any]:
            return [
                helper.make_tensor_value_info(name, element_type(array), array.shape)
                for name, array in arrays.items()
            ]

        graph = helper.make_graph(
            self._nodes, "case", describe(self.inputs), describe(self.outputs), self._constants
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return bytes(model.SerializeToString())


Expression = Callable[[Problem, Graph, dict[str, str]], list[str]]


def start(threads: int) -> None:
    # One pool for all sessions: with a pool each, the idle ones would spin against the busy one.
    runtime.set_global_thread_pool_sizes(threads, 1)
    onnxruntime.set_default_logger_severity(4)


def build(
    expression: Expression,
    problem: Problem,
    inputs: dict[str, Array],
    outputs: list[Array],
    via_f32: bool,
) -> Call:
    def is_cast(array: Array) -> bool:
        return via_f32 and type_name(array) in HALF_TYPES

    graph = Graph()
    values = {}
    for name, array in inputs.items():
        if problem.operands[name].const:
            values[name] = graph.constant(widen(array) if is_cast(array) else array)
        elif is_cast(array):
            values[name] = graph.node("Cast", graph.input(array), to=TensorProto.FLOAT)
        else:
            values[name] = graph.input(array)
    for value, array in zip(expression(problem, graph, values), outputs, strict=True):
        graph.output(
            graph.node("Cast", value, to=element_type(array)) if is_cast(array) else value, array
        )

    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    try:
        session = onnxruntime.InferenceSession(graph.serialize(), options, ["CPUExecutionProvider"])
    except REFUSALS as error:
        raise Unsupported("no kernel for these types") from error
    binding = session.io_binding()
    for bind, arrays in (binding.bind_input, graph.inputs), (binding.bind_output, graph.outputs):
        for name, array in arrays.items():
            bind(name, "cpu", 0, element_type(array), array.shape, array.ctypes.data)
    run = functools.partial(session.run_with_iobinding, binding)

    def results() -> list[Array]:
        run()
        return outputs

    return Call(run, results)
