"""ONNX's own node tests, on every algorithm and instruction set.

Each case also runs on other memory layouts of its inputs, since some algorithms take only those.
"""

import collections
import functools
import itertools
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import opsel

# ONNX gives the identity of the type. opsel follows PyTorch: there is no answer.
REFUSED = {
    "test_reduce_max_empty_set",
    "test_reduce_max_empty_set_bool",
    "test_reduce_min_empty_set",
}
SPLITS = {"packed_split", "dot_split"}  # They take only sums far longer than ONNX's.
# Algorithms that none of an operator's cases can reach, beside the half-precision adapters.
UNREACHED = {
    "MaxPool": {"whole_planes"},  # It takes only a window of the whole plane: see the global pools.
    "AveragePool": {"whole_planes"},
    "GlobalMaxPool": {"shifts"},  # It takes only small windows with a stride of 1 or 2.
    "GlobalAveragePool": {"shifts"},
    "MatMul": SPLITS,
    "Gemm": SPLITS,
    # The first takes no integer bias, the second only factors of one type, the next two floats.
    "MatMulInteger": {"onednn", "packed_transposed", "shuffle", "tiny", *SPLITS},
}


def matmul(algo, a, b):
    return opsel.matmul(a, b, algo=algo)


def gemm(algo, a, b, c=None, *, transA=0, transB=0, **options):
    return opsel.matmul(a.mT if transA else a, b.mT if transB else b, c, **options, algo=algo)


def gemm_by_columns(algo, *inputs, **attributes):
    out = np.full_like(gemm(None, *inputs, **attributes), np.nan, order="F")
    return gemm(algo, *inputs, **attributes, out=out)


def matmul_integer(algo, a, b, a_zero, b_zero):
    """As engines do it: b is shifted to int8, and the zero points become a bias."""
    b, a_zero, b_zero = (b ^ 128).view(np.int8), a_zero.astype("i4"), b_zero.astype("i4") - 128
    rows, columns = a.sum(1, "i4", keepdims=True), b.sum(0, "i4")
    return opsel.matmul(a, b, a_zero * (len(b) * b_zero - columns) - b_zero * rows, algo=algo)


def routed_matmul(algo, x, weights, groups, bias=None, *, transB=0):
    """Sorts the rows by group, which makes segments of them."""
    order = np.argsort(groups, axis=None, kind="stable")
    ptr = np.searchsorted(groups.ravel()[order], np.arange(len(weights) + 1))
    rows = x[np.unravel_index(order, groups.shape)[0]] if order.size else x[:0]
    out = opsel.segment_matmul(rows, ptr, weights.mT if transB else weights, bias, algo=algo)
    return out[np.argsort(order)].reshape(*groups.shape, out.shape[1])


def long_routed_matmul(algo, x, weights, groups, bias=None, **flags):
    """Repeats the rows until segments are long, and returns the first of them."""
    many = (np.tile(x, (64 * len(weights), 1)), weights, np.tile(groups, (64 * len(weights), 1)))
    return routed_matmul(algo, *many, bias, **flags)[: len(x)]


def window(x, kernel_shape, strides=1, pads=0, dilations=1, ceil_mode=0, auto_pad=b"NOTSET"):
    if auto_pad.startswith(b"SAME"):
        sizes = np.array(x.shape[2:])
        spans = (np.array(kernel_shape) - 1) * dilations + 1
        total = np.maximum((sizes - 1) // strides * strides + spans - sizes, 0)
        starts = (total + (auto_pad == b"SAME_LOWER")) // 2
        pads = [*starts, *(total - starts)]
    return {
        "kernel": kernel_shape,
        "stride": strides,
        "padding": pads,
        "dilation": dilations,
        "ceil_mode": ceil_mode,
    }


def max_pool(algo, x, *, storage_order=0, **attributes):
    return opsel.max_pool(x, **window(x, **attributes), algo=algo)


def max_pool_with_indices(algo, x, *, storage_order=0, **attributes):
    """ONNX counts positions through the whole tensor, and optionally by columns."""
    out, indices = opsel.max_pool(x, **window(x, **attributes), return_indices=True, algo=algo)
    plane = x.shape[2:]
    order = "F" if storage_order else "C"
    indices = np.ravel_multi_index(np.unravel_index(indices, plane), plane, order=order)
    starts = np.arange(0, x.size, np.prod(plane)).reshape(x.shape[:2] + (1,) * len(plane))
    return out, indices + starts


def average_pool(algo, x, *, count_include_pad=0, **attributes):
    options = window(x, **attributes)
    if count_include_pad and options["ceil_mode"]:
        # ONNX counts the overhang of ceil mode. We, like PyTorch, count only declared padding.
        sizes = np.array(opsel.avg_pool(x, **options).shape[2:])
        spans = (np.array(options["kernel"]) - 1) * options["dilation"] + 1
        starts = np.broadcast_to(options["padding"], 2 * len(sizes))[: len(sizes)]
        ends = np.maximum((sizes - 1) * options["stride"] + spans - starts - x.shape[2:], 0)
        options.update(padding=[*starts, *ends], ceil_mode=False)
    return opsel.avg_pool(x, **options, count_include_pad=count_include_pad, algo=algo)


def global_pool(pool, algo, x):
    return pool(x, 1, algo=algo)


def scan(function, algo, x, axis=0, **flags):
    return function(x, int(axis), **flags, dtype=x.dtype, algo=algo)


def long_scan(function, algo, x, axis=0, **flags):
    """Carries on for long enough to be split between threads, and returns the start."""
    axis, reverse = int(axis), flags.get("reverse")
    parts = [x, *[np.ones_like(x)] * 100]
    whole = scan(
        function, algo, np.concatenate(parts[:: -1 if reverse else 1], axis), axis, **flags
    )
    return np.split(whole, len(parts), axis)[-1 if reverse else 0]


def reduce(function, algo, x, axes=(), *, keepdims=1, noop_with_empty_axes=0):
    if len(axes) == 0 and noop_with_empty_axes:
        return function(x[None], 0, algo=algo)
    return function(x, list(axes) or None, keepdim=keepdims, algo=algo)


# For each ONNX operator: the ways to run it, and a problem that lists our algorithms.
MATMUL = "matmul a=f32:1 b=f32:1"
OPERATORS = {
    "MatMul": ([matmul], MATMUL),
    "Gemm": ([gemm, gemm_by_columns], MATMUL),
    "MatMulInteger": ([matmul_integer], MATMUL),
    "GroupedMatMul": (
        [routed_matmul, long_routed_matmul],
        "segment_matmul x=f32:1x1 ptr=i64:2 w=f32:1x1x1",
    ),
    "MaxPool": ([max_pool], "max_pool x=f32:1x1x1 kernel=1"),
    "AveragePool": ([average_pool], "avg_pool x=f32:1x1x1 kernel=1"),
}
for family, arguments, names in [
    (
        [global_pool],
        "size=1",
        "GlobalMaxPool:adaptive_max_pool GlobalAveragePool:adaptive_avg_pool",
    ),
    ([scan, long_scan], "dim=0", "CumSum:cumsum CumProd:cumprod LogCumSumExp:logcumsumexp"),
    ([reduce], "", "ReduceSum:sum ReduceMean:mean ReduceProd:prod ReduceLogSumExp:logsumexp"),
    ([reduce], "", "ReduceMax:amax ReduceMin:amin"),
]:
    for theirs, ours in (pair.split(":") for pair in names.split()):
        problem = f"{ours} x=f32:1x1x1 {arguments}"
        OPERATORS[theirs] = (
            [functools.partial(way, getattr(opsel, ours)) for way in family],
            problem,
        )

with warnings.catch_warnings(action="ignore"):  # Other operators' cases overflow on purpose.
    CASES = {
        case.name: case
        for case in collect_testcases(None)
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in OPERATORS
        and "_expanded" not in case.name
    }


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def layouts(x):
    """The same values: as given, spaced out, with padded rows, transposed and channels last."""
    spaced = np.stack([x, x], -1)[..., 0]
    if x.ndim < 2:
        return [x, spaced, x, x, x]
    padded = np.concatenate([x, x], -1)[..., : x.shape[-1]]
    channels_last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    return [x, spaced, padded, x.mT.copy().mT, channels_last]


def input_variants(inputs):
    first, *rest = (layouts(np.asarray(as_array(each))) for each in inputs)
    for head, layout in itertools.product(first, range(5 if rest else 1)):
        yield head, *(each[layout] for each in rest)


@functools.cache
def run_everywhere(name):
    """Checks a case, and returns how often each algorithm ran it."""
    case = CASES[name]
    (node,) = case.model.graph.node
    ways, problem = OPERATORS[node.op_type]
    if len(node.output) == 2:
        ways = [max_pool_with_indices]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    algorithms = {each.name for each in opsel.algorithms(problem)}
    ran = collections.Counter(dict.fromkeys(algorithms, 0))
    for isa in opsel.info()["supported_isas"].split():
        opsel.configure(max_isa=isa, threads=2)
        for inputs, outputs in case.data_sets:
            trials = itertools.product(ways, input_variants(inputs), [None, *algorithms])
            for function, variant, algo in trials:
                try:
                    results = function(algo, *variant, **attributes)
                except opsel.UnavailableError:
                    assert algo is not None
                    continue
                ran[algo] += 1
                results = results if isinstance(results, tuple) else [results]
                for result, expected in zip(results, map(as_array, outputs), strict=True):
                    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
                    np.testing.assert_allclose(
                        result.astype("f8"),
                        expected.astype("f8"),
                        rtol=case.rtol,
                        atol=case.atol,
                        err_msg=f"{algo} on {isa}",
                    )
    return ran


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED))
def test_case(name):
    assert run_everywhere(name)["reference"] > 0


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_extremum_of_nothing_is_refused(name):
    with pytest.raises(ValueError, match="has no answer"):
        run_everywhere(name)


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_algorithm_is_reached(operator):
    ran = collections.Counter()
    for name in CASES.keys() - REFUSED:
        if CASES[name].model.graph.node[0].op_type == operator:
            ran.update(run_everywhere(name))
    unreached = {name for name, count in ran.items() if count == 0}
    assert ran and unreached <= {"bf16_via_f32", "f16_via_f32", *UNREACHED.get(operator, ())}
