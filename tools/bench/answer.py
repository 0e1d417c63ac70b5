"""A case's inputs and expected outputs, passed to the peers as files."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .arrays import Array, allocate, byte_count, encode, type_name, uniform, widen
from .floor import Work
from .operators import OPERATORS
from .problem import Operand, Problem, dense_strides

SAMPLE_SIZE = 8192

# Relative to an output's typical size. A few roundings pass, and so does a long sum in f32, but
# arithmetic in a narrower type than the output's does not. Other types must be exact.
TOLERANCES = {"f64": 1e-9, "c128": 1e-9, "f32": 3e-4, "c64": 3e-4, "f16": 4e-3, "bf16": 3e-2}


def _sample(array: Array) -> Array:
    """The same random elements of any array of this shape, the first and last among them."""
    if array.size <= SAMPLE_SIZE:
        return array.flatten()
    places = np.random.default_rng(0).integers(array.size, size=SAMPLE_SIZE)
    places[:2] = 0, array.size - 1
    return np.asarray(array[np.unravel_index(places, array.shape)])


def write_answer(problem: Problem, folder: Path) -> Work:
    """Draws inputs and solves the problem in 64 bits."""
    import torch  # Not at the top: the peers that read an answer may not have PyTorch.

    from .peers.torch import as_list

    torch.set_num_threads(1)  # A pool would go on spinning while the contenders run.
    operator, rng = OPERATORS[problem.operator], np.random.default_rng(0)
    special = operator.special_inputs(problem, rng)
    inputs, exact = {}, {}
    for name, operand in problem.operands.items():
        values = np.array(operand.values) if operand.values else special.get(name)
        inputs[name] = encode(uniform(operand, rng) if values is None else values, operand.dtype)
        tensor = torch.from_numpy(widen(inputs[name]))
        exact[name] = (
            tensor.to(torch.promote_types(tensor.dtype, torch.float64))
            if operand.dtype in TOLERANCES
            else tensor
        )
    results = [tensor.numpy() for tensor in as_list(operator.reference(problem, exact))]

    outputs = []
    for result in results:
        rounded = problem.attributes.get("out", problem.first.dtype)
        dtype = rounded if type_name(result) in TOLERANCES else type_name(result)
        layout = "nhwc" if problem.first.channels_last else ""
        outputs.append(Operand(dtype, result.shape, dense_strides(result.shape, layout)))
    np.savez(folder / "inputs.npz", *inputs.values())
    np.savez(folder / "samples.npz", *map(_sample, results))
    (folder / "outputs.json").write_text(json.dumps(list(map(dataclasses.asdict, outputs))))
    moved = operator.bytes_read(problem) + sum(map(byte_count, outputs))
    return Work(operator.operations(problem), problem.first.dtype, moved)


@dataclass(frozen=True)
class Answer:
    inputs: dict[str, Array]
    outputs: list[Operand]
    samples: list[Array]

    @staticmethod
    def read(problem: Problem, folder: Path) -> "Answer":
        with np.load(folder / "inputs.npz") as inputs, np.load(folder / "samples.npz") as samples:
            operands = zip(problem.operands.items(), inputs.values(), strict=True)
            return Answer(
                {name: allocate(operand, values) for (name, operand), values in operands},
                [Operand(**each) for each in json.loads((folder / "outputs.json").read_text())],
                list(samples.values()),
            )

    def agrees_with(self, results: list[Array]) -> bool:
        for result, output, expected in zip(results, self.outputs, self.samples, strict=True):
            if type_name(result) != output.dtype or result.shape != tuple(output.shape):
                return False
            tolerance = TOLERANCES.get(output.dtype, 0)
            slack = tolerance * np.sqrt(np.mean(np.abs(expected[np.isfinite(expected)]) ** 2.0))
            if not np.allclose(widen(_sample(result)), expected, rtol=tolerance, atol=slack):
                return False
        return True
