"""The Python package, on PyTorch's tensors and so, by default, on PyTorch's threads."""

import importlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ..arrays import Array
from ..peers import Call
from ..peers.torch import Tensors, start, to_tensor
from ..problem import Problem, integers, repeated

REALS = ("alpha", "beta")
RENAMED = {"indices": "return_indices"}


def _value(name: str, text: str) -> object:
    if text in ("true", "false"):
        return text == "true"
    if name in REALS:
        return float(text)
    if text[0].isalpha():
        return text
    values = integers(text)
    return values if values[1:] else values[0]


def _keywords(problem: Problem, tensors: Tensors) -> dict[str, Any]:
    keywords: dict[str, Any] = dict(tensors)
    if problem.operator == "grouped_matmul":
        roles = {"inputs": "a", "others": "b", "biases": "bias"}
        keywords = {name: repeated(tensors, role) or None for name, role in roles.items()}
    for name, text in problem.attributes.items():
        if name == "size" and problem.operator.endswith("_backward"):
            keywords["input_shape"] = (*problem.first.shape[:2], *integers(text))
        elif name != "out":  # The outputs that are passed have that type.
            keywords[RENAMED.get(name, name)] = _value(name, text)
    return keywords


def build(
    library: Path,
    threads: int,
    cache: str,
    problem: Problem,
    inputs: dict[str, Array],
    outputs: list[Array],
) -> Call:
    if "opsel" not in sys.modules:
        sys.path.append(str(library / "python"))
        start(threads)
    opsel = importlib.import_module("opsel")
    opsel.configure(cache=cache)
    tensors = {name: to_tensor(array) for name, array in inputs.items()}
    for name, operand in problem.operands.items():
        if operand.const:
            tensors[name] = opsel.pack(tensors[name], input_dtype=problem.first.dtype)
    targets = [to_tensor(array) for array in outputs]
    out = targets if targets[1:] or problem.operator == "grouped_matmul" else targets[0]
    run = partial(getattr(opsel, problem.operator), **_keywords(problem, tensors), out=out)
    return Call.writing(run, outputs)
