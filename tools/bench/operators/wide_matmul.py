"""Cases from the whole space of the matmul operators, to find cliffs. Each kind is a class of
shapes, and draws its layouts, its mix of types and its epilogue freely."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..arrays import HALF_TYPES
from ..cases import FLOATS, Draw, Kind
from ..problem import Shape, dense_strides
from .matmul import ACTIVATIONS, BYTES

# These bound the time of a case.
MOST_TERMS = 1 << 29
MOST_ELEMENTS = 1 << 24
RARE_TYPES = ("f64", "c64", "c128", "i16", "i32", "i64")
RARE_TYPE_COST = 16

Range = tuple[int, int]


@dataclass(frozen=True)
class Types:
    a: str
    b: str
    out: str

    @staticmethod
    def around(draw: Draw, dtype: str) -> "Types":
        if dtype in BYTES:
            return Types(dtype, "i8", "i32")
        if dtype in HALF_TYPES and draw.random() < 0.3:
            return Types(draw.choice((dtype, "f32")), dtype, "f32")
        return Types(dtype, dtype, dtype)


def joined(sizes: Shape) -> str:
    return "x".join(map(str, sizes))


def matrices(draw: Draw, dtype: str, shape: Shape, transposed_share: float) -> str:
    """Row-major or transposed, and at times a part of a wider matrix."""
    layout = "t" if draw.random() < transposed_share else ""
    whole = list(shape)
    if draw.random() < 0.2:
        whole[-2 if layout else -1] += draw.one_of(1, 3, 8, 16)
        layout = f"s{joined(dense_strides(tuple(whole), layout))}"
    return f"{dtype}:{joined(shape)}:{layout}".rstrip(":")


def constness(draw: Draw) -> str:
    return ":const" if draw.random() < 0.3 else ""


def sizes(draw: Draw, dtype: str, *ranges: Range) -> Shape:
    """A count of products, then M, K and N. Some are rounded as a model's would be."""
    share = RARE_TYPE_COST if dtype in RARE_TYPES else 1
    while True:
        drawn = (draw.size(low, high) for low, high in ranges)
        count, m, k, n = (
            size & -16 if size > 16 and draw.random() < 0.3 else size for size in drawn
        )
        if count * m * k * n * share <= MOST_TERMS and (
            count * (m * k + k * n + m * n) <= MOST_ELEMENTS
        ):
            return count, m, k, n


def attributes(draw: Draw, types: Types, has_bias: bool) -> str:
    words = [f"out={types.out}"]
    if types.out in (*FLOATS, "f64"):
        words += ["alpha=0.125"] * (draw.random() < 0.2)
        words += ["beta=0.5"] * (has_bias and draw.random() < 0.2)
        words += [f"activation={draw.choice(ACTIVATIONS)}"] * (draw.random() < 0.2)
    return " ".join(words)


def product(draw: Draw, dtype: str, m: Range, k: Range, n: Range, counts: Range = (1, 1)) -> str:
    types = Types.around(draw, dtype)
    count, rows, depth, columns = sizes(draw, dtype, counts, m, k, n)
    batch: Shape = (count,) if count > 1 else ()
    of_a = of_b = batch
    if count > 3 and draw.random() < 0.3:
        batch = (math.isqrt(count),) * 2
        shared = draw.choice(((), (1, batch[1]), (batch[0], 1)))
        of_a, of_b = draw.sample((batch, shared), 2)
    words = [
        f"matmul a={matrices(draw, types.a, (*of_a, rows, depth), 0.25)}",
        f"b={matrices(draw, types.b, (*of_b, depth, columns), 0.5)}{constness(draw)}",
    ]
    if dtype in BYTES and draw.random() < 0.4:
        types = Types(types.a, types.b, draw.choice(FLOATS))
        words += [draw.maybe(f"a_scale=f32:{rows}x1"), f"b_scale=f32:{columns}"]
    if has_bias := draw.random() < 0.4:
        shape = draw.choice(((columns,), (columns,), (rows, 1), (*batch, rows, columns)))
        words.append(f"bias={types.out}:{joined(shape)}")
    return " ".join([*words, attributes(draw, types, has_bias)])


def segments(draw: Draw, dtype: str, is_gradient: bool) -> str:
    types = Types.around(draw, dtype)
    count, mean, k, m = sizes(draw, dtype, (1, 1000), (1, 4000), (1, 512), (1, 512))
    weights = [draw.lognormvariate(0, draw.choice((0.1, 1, 2))) for _ in range(count)]
    offsets = [round(count * mean * done / sum(weights)) for done in itertools.accumulate(weights)]
    x = matrices(draw, types.a, (offsets[-1], k), 0.1)
    operands = f"x={x} ptr=i64:{count + 1}:v0,{','.join(map(str, offsets))}"
    if is_gradient:
        grad = matrices(draw, types.b, (offsets[-1], m), 0.1)
        return f"segment_matmul_weight_grad {operands} grad={grad} out={types.out}"
    operands += f" w={matrices(draw, types.b, (count, k, m), 0.4)}{constness(draw)}"
    bias = draw.maybe(f"bias={types.out}:{count}x{m}")
    return f"segment_matmul {operands} {bias} {attributes(draw, types, bool(bias))}"


def groups(draw: Draw, dtype: str) -> str:
    types = Types.around(draw, dtype)
    count, *largest = sizes(draw, dtype, (1, 100), (1, 1000), (1, 1000), (1, 1000))
    shapes = [[draw.size(max(1, most // 8), most) for most in largest] for _ in range(count)]
    transposed_share, constant = draw.choice((0, 0.5, 1)), constness(draw)
    words = [f"a={matrices(draw, types.a, (m, k), 0.1)}" for m, k, _ in shapes]
    words += [
        f"b={matrices(draw, types.b, (k, n), transposed_share)}{constant}" for _, k, n in shapes
    ]
    if has_bias := draw.random() < 0.4:
        words += [f"bias={types.out}:{n}" for _, _, n in shapes]
    words += [f"out={types.out}"] * (count - 1)
    return " ".join(["grouped_matmul", *words, attributes(draw, types, has_bias)])


ONE, FEW, ANY, LONG = (1, 1), (1, 32), (2, 3000), (4000, 2_000_000)
SHAPES: dict[str, Callable[[Draw, str], str]] = {
    "any": partial(product, m=ANY, k=ANY, n=ANY),
    "minute": partial(product, m=FEW, k=FEW, n=FEW),
    "one row": partial(product, m=ONE, k=(16, 8000), n=(16, 8000)),
    "one column": partial(product, m=(16, 8000), k=(16, 8000), n=ONE),
    "shallow": partial(product, m=(30, 3000), k=(1, 8), n=(30, 3000)),
    "deep": partial(product, m=FEW, k=LONG, n=FEW),
    "tall": partial(product, m=LONG, k=FEW, n=FEW),
    "flat": partial(product, m=FEW, k=FEW, n=LONG),
    "large": partial(product, m=(2, 1000), k=(500, 6000), n=(500, 6000)),
    "small batches": partial(product, m=FEW, k=FEW, n=FEW, counts=(100, 100_000)),
    "batches": partial(product, m=(1, 400), k=(1, 400), n=(1, 400), counts=(2, 300)),
    "segments": partial(segments, is_gradient=False),
    "gradient": partial(segments, is_gradient=True),
    "groups": groups,
}


def any_shape(draw: Draw, dtype: str) -> str:
    return draw.choice(list(SHAPES.values()))(draw, dtype)


KINDS = [
    *(Kind("wide_matmul", name, text) for name, text in SHAPES.items()),
    *(Kind("wide_matmul", f"int8 {number}", any_shape, BYTES) for number in range(3)),
    Kind("wide_matmul", "rare types", any_shape, RARE_TYPES),
]
