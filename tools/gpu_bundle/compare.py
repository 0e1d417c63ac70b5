"""Times opsel's tuned pick beside PyTorch, cuBLAS's default and a plain copy of as many bytes.

On a GPU every call is timed by events, after the L2 cache has been overwritten. opsel checks its
own results against its reference. PyTorch's fastest way to express a problem stands for it.
"""

import argparse
import contextlib
import dataclasses
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from ..bench.operators import OPERATORS
from ..bench.peers import Run, Unsupported
from ..bench.peers.torch import Tensors, as_list
from ..bench.problem import Problem
from .cases import problems

TORCH_TYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "i8": torch.int8,
    "i64": torch.int64,
}
CALLS = 9
FLUSHED_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class Row:
    """Times are in seconds. A contender that lacks the problem has none."""

    problem: str
    choice: str
    opsel: float
    cublas: float | None
    torch: float | None
    copy: float


def median_seconds(run: Run, device: str) -> float:
    def on_cpu() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    def on_gpu() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.zeros(FLUSHED_BYTES, dtype=torch.uint8, device=device)
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    once = on_cpu if device == "cpu" else on_gpu
    once()
    return statistics.median(once() for _ in range(CALLS))


def make_inputs(problem: Problem, device: str) -> Tensors:
    special = OPERATORS[problem.operator].special_inputs(problem, np.random.default_rng(0))
    inputs = {}
    for name, operand in problem.operands.items():
        dtype = TORCH_TYPES[operand.dtype]
        tensor = torch.empty_strided(operand.shape, operand.strides, dtype=dtype, device=device)
        if (values := operand.values or special.get(name)) is not None:
            inputs[name] = tensor.copy_(torch.as_tensor(values))
        elif dtype.is_floating_point:
            inputs[name] = tensor.uniform_(-1, 1)
        else:
            inputs[name] = tensor.random_(-128, 128)
    return inputs


def time_torch(text: str, device: str) -> float | None:
    problem = Problem.parse(text)
    operator = OPERATORS[problem.operator]
    inputs = make_inputs(problem, device)
    outputs = as_list(operator.reference(problem, inputs))
    times = []
    for name, expression in operator.torch.items():
        if name.endswith("packed") and device != "cpu":
            continue  # These hand pointers to CPU libraries.
        # Some ways are for other types, or other versions of PyTorch.
        with contextlib.suppress(Unsupported, RuntimeError, AttributeError):
            times.append(median_seconds(expression(problem, inputs, outputs), device))
    return min(times, default=None)


def time_copy(moved_bytes: float, device: str) -> float:
    source = torch.zeros(int(moved_bytes) // 2, dtype=torch.uint8, device=device)
    target = torch.empty_like(source)
    return median_seconds(lambda: target.copy_(source), device)


def measure(text: str, arguments: argparse.Namespace) -> Row:
    """opsel tunes the problem, and then times every candidate afresh."""
    device = arguments.device
    done = subprocess.run(
        [arguments.opsel, "bench", *text.split(), "--all", "--json", "--device", device],
        env=os.environ | {"OPSEL_STRATEGY": "profile", "LD_LIBRARY_PATH": arguments.libraries},
        capture_output=True,
        text=True,
        check=True,
    )
    report = json.loads(done.stdout)[0]
    results = report["results"]
    pick = next(each for each in results if each["pick"])
    default = (each["seconds"] for each in results if each["choice"].startswith("cublas["))
    times = next(default, None), time_torch(text, device), time_copy(report["bytes"], device)
    return Row(text, pick["choice"], pick["seconds"], *times)


def row_text(row: Row) -> str:
    ratios = (
        "-" if seconds is None else f"{seconds / row.opsel:.2f}"
        for seconds in (row.torch, row.cublas, row.copy)
    )
    columns = "".join(f"{each:>9}" for each in (f"{row.opsel * 1e6:.1f}", *ratios))
    return f"{columns}  {row.choice.partition('[')[0]:<15}{row.problem[:70]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--opsel", required=True, metavar="CLI")
    add("--device", default="cuda")
    add("--libraries", default="", metavar="PATHS", help="where opsel finds cuBLAS")
    add("--shrink", type=int, default=1, metavar="N", help="divide every batch by N")
    add("--seconds", type=float, default=math.inf, help="start no problem after this long")
    add("--json", type=Path, metavar="FILE", help="also write every figure to FILE")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    deadline = time.monotonic() + arguments.seconds
    rows, failures = [], 0
    print("Ratios are each contender's time over opsel's.")
    print(*(f"{name:>8}" for name in (" opsel us", "PyTorch", "cuBLAS", "copy")), " pick")
    for text in problems(arguments.shrink):
        if time.monotonic() > deadline:
            print(f"No time was left for {text[:70]}")
            continue
        try:
            rows.append(measure(text, arguments))
            print(row_text(rows[-1]), flush=True)
        except subprocess.CalledProcessError as error:
            failures += 1
            print(f"FAILED {text[:70]}: {error.stderr.strip()}", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(list(map(dataclasses.asdict, rows)), indent=1))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
