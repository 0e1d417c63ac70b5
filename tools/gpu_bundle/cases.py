"""The problems that the comparison times: sized for a data-centre GPU, the families taking turns."""

import itertools

from ..bench.operators.segment import segment_text


def problems(shrink: int) -> list[str]:
    """`shrink` divides every batch, so that a CPU can run the list."""

    def n(size: int) -> int:
        return max(1, size // shrink)

    images = f"{n(32)}x64x112x112"
    grad = f"{n(32)}x64x56x56"
    window = "kernel=3x3 stride=2 padding=1"
    relations = [n(20000) // rank for rank in range(1, 201)]
    experts = [n(2048) // (1 + expert % 8) for expert in range(16)]
    groups = [(n(64 * size), 128 + 64 * (size % 4)) for size in range(1, 25)]
    families = [
        [
            f"matmul a=bf16:{n(4096)}x4096 b=bf16:4096x{n(4096)}:t:const",
            f"matmul a=f16:8x4096 b=f16:4096x{n(11008)}:t:const bias=f16:{n(11008)}",
            f"matmul a=f32:{n(2048)}x1024 b=f32:1024x1024",
            f"matmul a=bf16:{n(128)}x512x64 b=bf16:{n(128)}x64x512:t",
            f"matmul a=bf16:{n(2048)}x768 b=bf16:768x3072:t:const bias=bf16:3072 activation=gelu",
            f"matmul a=i8:{n(2048)}x2048 b=i8:2048x2048:t:const out=i32",
        ],
        [
            segment_text("bf16", relations, 128, 128, ":const"),
            segment_text("bf16", experts, 1024, n(2048), ":const"),
            segment_text("f32", relations, 64, 64, "", bias=True),
            "grouped_matmul " + " ".join(f"a=f16:{m}x{k} b=f16:{k}x256" for m, k in groups),
        ],
        [
            f"max_pool x=f32:{images} {window}",
            f"max_pool x=f16:{images}:nhwc {window} indices=true",
            f"avg_pool x=bf16:{images}:nhwc kernel=2x2",
            f"adaptive_avg_pool x=f32:{n(128)}x2048x7x7 size=1x1",
            f"max_pool_backward grad=f32:{grad} indices=i64:{grad} size=112x112",
            f"avg_pool_backward grad=f16:{grad}:nhwc {window} size=112x112",
        ],
        [
            f"cumsum x=f32:{n(1 << 23)} dim=0",
            f"cumsum x=f32:{n(256)}x50257 dim=1",
            f"cumsum x=bf16:{n(2048)}x8192 dim=0",
            f"logcumsumexp x=f32:{n(1024)}x4096 dim=1",
            f"cummax x=f32:{n(1024)}x4096 dim=1",
            f"cumprod x=f32:{n(1024)}x4096 dim=1",
        ],
        [
            f"sum x=f32:{n(4096)}x4096 dim=1",
            f"mean x=bf16:{n(4096)}x4096 dim=0",
            f"logsumexp x=f16:{n(256)}x50257 dim=1",
            f"amax x=f32:{n(1 << 23)} dim=0",
        ],
    ]
    return [text for turn in itertools.zip_longest(*families) for text in turn if text]
