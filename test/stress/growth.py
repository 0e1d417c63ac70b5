"""Makes each dimension of each operator ten times its usual size, and checks that the heuristic's
time and workspace grow no faster than the work does.

A larger problem also leaves the caches, so its time may grow as that of a plain sum over as many
bytes does.
"""

import argparse
import sys
from typing import Any

from picks import opsel

FACTOR = 10
MOST_EXCESS = 2.0  # Beyond the noise of a shared machine, and far below quadratic growth.
SMALL_WORKSPACE = 8 << 20

# Each problem, with the usual value of the size that grows.
PROBLEMS = {
    "matmul a=f32:{n}x768 b=f32:768x768:const": 512,
    "matmul a=bf16:256x{n} b=bf16:{n}x768:t": 3072,
    "matmul a=f16:256x768 b=f16:768x{n}": 3072,
    "matmul a=f32:{n}x{n} b=f32:{n}x{n}": 300,
    "matmul a=f32:8x{n} b=f32:{n}x8": 200_000,
    "matmul a=bf16:1x4096 b=bf16:4096x{n}:const": 4096,
    "matmul a=u8:64x{n} b=i8:{n}x256:const": 16384,
    "matmul a=i8:16x{n} b=i8:{n}x64:t a_scale=f32:16x1 b_scale=f32:64 out=f32": 20_000,
    "matmul a=f32:{n}x6x6 b=f32:{n}x6x6": 20_000,
    "matmul a=f16:12x{n}x64 b=f16:12x64x{n}:t": 200,
    "segment_matmul x=f32:{n}x64 ptr=i64:201 w=f32:200x64x64": 20_000,
    "segment_matmul x=f32:{n}x16 ptr=i64:{n1} w=f32:{n}x16x16": 10_000,
    "segment_matmul_weight_grad x=bf16:{n}x64 ptr=i64:41 grad=bf16:{n}x64": 20_000,
    "max_pool x=f32:{n}x64x56x56 kernel=3 stride=2 padding=1 indices=true": 8,
    "max_pool x=f16:2x{n}x56x56:nhwc kernel=3 stride=2 padding=1": 256,
    "max_pool x=f32:1x3x{n}x{n} kernel=2": 600,
    "max_pool x=f32:4x8x{n} kernel=5 stride=1": 50_000,
    "max_pool x=f32:1x16x200x200 kernel={n} stride=1 padding=2 indices=true": 5,
    "avg_pool x=bf16:1x32x{n}x28x28 kernel=3 stride=1 padding=1": 64,
    "avg_pool x=f32:1x64x{n}x{n}:nhwc kernel=3 stride=1 padding=1": 80,
    "adaptive_avg_pool x=f32:2x8x{n}x{n} size=7": 200,
    "adaptive_max_pool x=f32:1x16x{n}x{n}:nhwc size=1 indices=true": 200,
    "max_pool_backward grad=f32:{n}x64x28x28 indices=i64:{n}x64x28x28 size=56x56": 8,
    "avg_pool_backward grad=f32:{n}x64x28x28:nhwc size=56x56 kernel=3 stride=2 padding=1": 8,
    "cumsum x=f32:{n} dim=0": 2_000_000,
    "cumsum x=bf16:{n}x1024 dim=0": 2000,
    "cumsum x=f32:1024x{n} dim=0": 2000,
    "cumprod x=f32:{n}x3 dim=0": 500_000,
    "logcumsumexp x=f32:16x{n} dim=1": 50_000,
    "cummax x=f16:{n}x40 dim=1": 30_000,
    "sum x=f32:{n}x5 dim=1": 400_000,
    "mean x=f16:{n}x64x196 dim=0x2": 200,
    "prod x=f32:9x{n} dim=1": 200_000,
    "logsumexp x=bf16:{n}x1000 dim=0": 2000,
    "amax x=i8:{n}": 5_000_000,
}


def bench(program: str, problem: str) -> Any:
    report = opsel(program, "bench", problem)[0]
    stream = opsel(program, "bench", f"sum x=f32:{round(report['bytes'] / 4)}")[0]
    return report | report["results"][0] | {"stream": stream["results"][0]["seconds"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the opsel command line")
    parser.add_argument("--match", default="", help="only problems with this text")
    options = parser.parse_args()

    print("growth of time and of workspace, over that of the work")
    worst_time = worst_memory = 0.0
    for template, usual in PROBLEMS.items():
        if options.match not in template:
            continue
        problems = [template.format(n=n, n1=n + 1) for n in (usual, FACTOR * usual)]
        small, large = (bench(options.program, problem) for problem in problems)
        growth = {key: large[key] / small[key] for key in ("seconds", "operations", "stream")}
        time = growth["seconds"] / max(growth["operations"], growth["stream"])
        memory = large["workspace"] / max(small["workspace"], SMALL_WORKSPACE)
        memory /= large["bytes"] / small["bytes"]
        print(f"{time:6.2f} {memory:6.2f} {problems[1]}: {large['choice']}", flush=True)
        worst_time, worst_memory = max(worst_time, time), max(worst_memory, memory)
    print(f"at most {worst_time:.2f} for time and {worst_memory:.2f} for workspace")
    return int(max(worst_time, worst_memory) > MOST_EXCESS)


if __name__ == "__main__":
    sys.exit(main())
