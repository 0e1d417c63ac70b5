"""Each function passes its arguments on rightly. The C++ suites test the kernels themselves."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import opsel

RANDOM = np.random.default_rng(7)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert_allclose(actual.astype(expected.dtype), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "shapes", [((5, 7), (7, 3)), ((7,), (7,)), ((2, 1, 5, 7), (3, 7, 4)), ((0, 7), (7, 3))]
)
def test_matmul_broadcasts_like_numpy(shapes):
    a, b = (normal(*shape) for shape in shapes)
    assert_close(opsel.matmul(a, b), np.asarray(a @ b))


def test_matmul_epilogue():
    a, b, bias = normal(5, 7), normal(7, 3), normal(3)
    result = opsel.matmul(a, b, bias, alpha=np.float32(0.5), beta=-2, activation="relu")
    assert_close(result, np.maximum(0.5 * a @ b - 2 * bias, 0))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_half_types_in_and_out(dtype):
    a, b = normal(9, 40, dtype=dtype), normal(40, 17, dtype=dtype)
    exact = a.astype(np.float32) @ b.astype(np.float32)
    assert opsel.matmul(a, b).dtype == dtype
    assert_close(opsel.matmul(a, b), exact, 1e-2)
    for name in (np.float32, np.dtype("float32"), "float32", "f32"):
        assert_close(opsel.matmul(a, b, dtype=name), exact)


def test_int8_is_exact_or_scaled():
    a, b = np.full((3, 64), 127, np.int8), np.full((64, 5), 127, np.int8)
    assert_array_equal(opsel.matmul(a, b), np.full((3, 5), 1032256, np.int32), strict=True)
    rows, columns = normal(3, 1), normal(5)
    assert_close(opsel.matmul(a, b, a_scale=rows, b_scale=columns), 1032256 * rows * columns)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.float16, np.float64])
def test_one_packed_copy_serves_every_row_count_and_operator(dtype):
    w = normal(70, 48, dtype=dtype).T
    packed = opsel.pack(w)
    assert packed.shape == (48, 70) and packed.nbytes >= w.nbytes
    original = w.astype(np.float64)
    w[:] = 0
    for rows in (1, 5, 200):
        a = normal(rows, 48, dtype=dtype)
        expected = a.astype(np.float64) @ original
        assert_close(opsel.matmul(a, packed), expected, 1e-2)
        assert_close(opsel.grouped_matmul([a], [packed])[0], expected, 1e-2)


def test_narrow_weights_are_packed_for_wide_inputs():
    a, w = normal(4, 32), normal(32, 24, dtype=ml_dtypes.bfloat16)
    packed = opsel.pack(w, input_dtype=np.float32)
    assert_close(opsel.matmul(a, packed), a @ w.astype(np.float32))


@pytest.mark.parametrize("prepare", [np.asarray, opsel.pack])
def test_segment_matmul(prepare):
    x, w, bias, ptr = normal(9, 16), normal(3, 16, 20), normal(3, 20), [0, 5, 5, 8]
    expected = np.vstack([x[:5] @ w[0] + bias[0], x[5:8] @ w[2] + bias[2], np.zeros((1, 20))])
    for offsets in (ptr, np.array(ptr, np.int32)):
        assert_close(opsel.segment_matmul(x, offsets, prepare(w), bias), expected)


def test_segment_matmul_weight_grad():
    x, grad = normal(8, 6), normal(8, 4)
    expected = np.stack([x[:5].T @ grad[:5], np.zeros((6, 4)), x[5:].T @ grad[5:]])
    assert_close(opsel.segment_matmul_weight_grad(x, [0, 5, 5, 8], grad), expected)


def test_grouped_matmul():
    inputs = [normal(n, n + 1, dtype=np.float16) for n in range(12)]
    others = [normal(3, n + 1, dtype=np.float16).T for n in range(12)]
    biases = [normal(3, dtype=np.float16) for _ in range(12)]
    results = opsel.grouped_matmul(inputs, others, biases, dtype=np.float32)
    for result, a, b, bias in zip(results, inputs, others, biases, strict=True):
        assert_close(result, a.astype(np.float32) @ b + bias)
    assert opsel.grouped_matmul([], []) == []


def test_pooling_and_its_gradients():
    x = normal(2, 3, 9, 8)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=np.nan)
    windows = sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2, ::1]
    window = ((3, 2), (2, 1), (1, 0))
    out, indices = opsel.max_pool(x, *window, return_indices=True)
    assert_array_equal(out, np.nanmax(windows, (4, 5)))
    assert_array_equal(opsel.max_pool(x, *window), out)
    assert_close(opsel.avg_pool(x, *window), np.nansum(windows, (4, 5)) / 6)
    mean = opsel.avg_pool(x, *window, count_include_pad=False)
    assert_close(mean, np.nanmean(windows, (4, 5)))

    # A gradient is the transpose of its operator, so it gives the same inner product.
    grad = normal(*out.shape)
    assert_close(np.vdot(opsel.max_pool_backward(grad, indices, x.shape), x), np.vdot(grad, out))
    spread = opsel.avg_pool_backward(grad, x.shape, *window, count_include_pad=False)
    assert_close(np.vdot(spread, x), np.vdot(grad, mean))


def test_ceil_mode_and_dilation():
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 6)
    assert opsel.max_pool(x, 2, 2, dilation=2, ceil_mode=True).tolist() == [[[2, 4, 4]]]


def test_adaptive_pooling_keeps_the_memory_format():
    x = normal(2, 4, 6, 5).transpose(0, 3, 1, 2)
    blocks = x.reshape(2, 5, 2, 2, 2, 3)
    assert_array_equal(opsel.adaptive_max_pool(x, 2), blocks.max((3, 5)))
    mean = opsel.adaptive_avg_pool(x, (2, 2))
    assert_close(mean, blocks.mean((3, 5)))
    assert mean.transpose(0, 2, 3, 1).flags.c_contiguous
    assert_close(opsel.adaptive_avg_pool_backward(np.ones_like(mean), x.shape), 0 * x + 1 / 6)


@pytest.mark.parametrize(
    ("scan", "ufunc"),
    [(opsel.cumsum, np.add), (opsel.cumprod, np.multiply), (opsel.logcumsumexp, np.logaddexp)],
)
def test_scans(scan, ufunc):
    x = normal(4, 19)
    assert_close(scan(x, -1), ufunc.accumulate(x, 1))
    assert_close(scan(x, 0, reverse=True), ufunc.accumulate(x[::-1], 0)[::-1])
    assert_close(scan(x, 1, exclusive=True)[:, 1:], ufunc.accumulate(x, 1)[:, :-1])


def test_indexed_scans():
    x = np.array([2, 2, 1, 2])
    assert [each.tolist() for each in opsel.cummax(x, 0)] == [[2, 2, 2, 2], [0, 1, 1, 3]]
    assert [each.tolist() for each in opsel.cummin(x, 0)] == [[2, 2, 1, 1], [0, 1, 2, 2]]


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "amin", "logsumexp"])
@pytest.mark.parametrize("dim", [None, np.int64(1), (0, -1)])
def test_reductions(name, dim):
    x = normal(3, 4, 5)
    expected = np.logaddexp.reduce if name == "logsumexp" else getattr(np, name)
    for keep in (False, True):
        result = getattr(opsel, name)(x, dim, keepdim=keep)
        assert_close(result, np.asarray(expected(x, axis=dim, keepdims=keep)))


@pytest.mark.parametrize("dtype", "?bBhilqefdFD")
def test_every_numpy_type(dtype):
    x = np.array([1, 0, 1], dtype)
    assert opsel.cumsum(x, 0).tolist() == [1, 1, 2]


def test_equal_segments_may_be_a_range():
    x, w = normal(6, 4), normal(3, 4, 5)
    assert_close(opsel.segment_matmul(x, range(0, 7, 2), w), (x.reshape(3, 2, 4) @ w).reshape(6, 5))
