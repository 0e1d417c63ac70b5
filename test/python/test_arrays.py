"""Arrays come in and go out without copies, and bad ones are refused."""

import array
import ctypes
import sys
import threading
import tracemalloc
import types

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsel

ONES = np.ones((4, 4), np.float32)


class Foreign:
    """An array of some other library, which has only DLPack and the array API."""

    def __init__(self, inner):
        self.inner = inner
        self.device, self.dtype = "cpu", inner.dtype

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.inner.__dlpack_device__()

    def __array_namespace__(self):
        def empty(*args, **kwargs):
            return type(self)(np.empty(*args, **kwargs))

        return types.SimpleNamespace(empty=empty, float32=np.float32)


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)


class OnGpu(Unversioned):
    """Claims to be on the second GPU, in a library with CuPy's names."""

    __module__ = "gpu_library"

    def __dlpack_device__(self):
        return 2, 1

    def __dlpack__(self, stream=None):
        self.stream = stream
        capsule = self.inner.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        return capsule


def test_gpu_arrays_are_asked_for_on_the_current_stream_and_do_not_mix(monkeypatch):
    cuda = types.SimpleNamespace(get_current_stream=lambda: types.SimpleNamespace(ptr=1234))
    monkeypatch.setitem(sys.modules, "gpu_library", types.SimpleNamespace(cuda=cuda))
    b = OnGpu(ONES)
    with pytest.raises(ValueError, match="operand b is on cuda:1, but a is on cpu"):
        opsel.matmul(ONES, b)
    assert b.stream == 1234


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_strided_views_are_not_copied(dtype):
    x = np.ones((1024, 2048), dtype)[::-1, ::2].T
    tracemalloc.start()
    result = opsel.sum(x, dtype="f32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == 2**20
    assert peak < x.nbytes / 4


def test_broadcast_and_read_only_inputs():
    x = np.broadcast_to(np.arange(3.0), (2, 3))
    assert opsel.cumsum(x, 0).tolist() == [[0, 1, 2], [0, 2, 4]]


def test_out_is_written_in_place_and_returned():
    whole = np.zeros((4, 8), np.float32)
    out = whole[:, ::2]
    assert opsel.matmul(ONES, ONES, out=out) is out
    assert_array_equal(whole, np.tile([4, 0], (4, 4)))
    assert opsel.cumsum(out, 1, out=out)[0].tolist() == [4, 8, 12, 16]
    pair = np.empty((4, 4), np.float32), np.empty((4, 4), np.int64)
    values, indices = opsel.cummax(ONES, 0, out=pair)
    assert values is pair[0] and indices is pair[1] and indices[:, 0].tolist() == [0, 1, 2, 3]


def test_buffers_give_numpy_results():
    numbers = array.array("f", [1, 2, 3])
    assert_array_equal(opsel.cumsum(numbers, 0), np.float32([1, 3, 6]), strict=True)
    opsel.cumsum(numbers, 0, out=memoryview(numbers))
    assert list(numbers) == [1, 3, 6]
    assert opsel.sum(b"\1\2") == 3 and opsel.sum(np.float32(2)) == 2


@pytest.mark.parametrize("kind", [Foreign, Unversioned])
def test_dlpack_arrays_give_their_own_kind(kind):
    x = np.float32([[1, 2], [3, 4]]).T
    references = sys.getrefcount(x)
    result = opsel.cumsum(kind(x), 1)
    assert type(result) is kind and result.inner.tolist() == [[1, 4], [2, 6]]
    opsel.cumsum(kind(x), 0, out=kind(x))
    assert x.tolist() == [[1, 3], [3, 7]]
    assert sys.getrefcount(x) == references


def test_other_threads_run_during_a_call():
    x = np.ones(1 << 22, np.float32)
    out = np.zeros_like(x)
    seen_halfway = False
    for _ in range(50):
        out[:] = 0
        options = {"out": out, "algo": "rows"}
        worker = threading.Thread(target=opsel.logcumsumexp, args=(x, 0), kwargs=options)
        worker.start()
        while worker.is_alive() and not seen_halfway:
            seen_halfway = out[0] != 0 and out[-1] == 0
        worker.join()
        if seen_halfway:
            break
    assert seen_halfway


FROZEN = np.broadcast_to(ONES, ONES.shape)
IMAGE = ONES[None, None]
BAD_CALLS = [
    (TypeError, "operand a must be an array, not list", lambda: opsel.matmul([[1]], ONES)),
    (TypeError, "not None", lambda: opsel.sum(None)),
    (TypeError, "operand a cannot be packed", lambda: opsel.matmul(opsel.pack(ONES), ONES)),
    (TypeError, "unsupported type uint32", lambda: opsel.sum(np.ones(2, np.uint32))),
    (TypeError, "unsupported type uint32", lambda: opsel.sum(Foreign(np.ones(2, np.uint32)))),
    (TypeError, "unsupported type >f4", lambda: opsel.sum(ONES.astype(">f4"))),
    (TypeError, "masked", lambda: opsel.sum(np.ma.array([1.0], mask=[True]))),
    (TypeError, "dtype 'text'", lambda: opsel.sum(ONES, dtype="text")),
    (TypeError, "kernel cannot be", lambda: opsel.max_pool(IMAGE, (2, 1.5))),
    (TypeError, "algo must be a string", lambda: opsel.sum(ONES, algo=3)),
    (TypeError, "list of arrays", lambda: opsel.grouped_matmul(ONES, ONES)),
    (ValueError, "4 columns", lambda: opsel.matmul(ONES, ONES[:3])),
    (ValueError, "gelu", lambda: opsel.matmul(ONES, ONES, activation="gleu")),
    (ValueError, "surrogate", lambda: opsel.matmul(ONES, ONES, activation="\ud800")),
    (ValueError, "surrogate", lambda: opsel.sum(ONES, algo="\ud800")),
    (ValueError, "algorithm", lambda: opsel.matmul(ONES, ONES, algo="nonesuch")),
    (ValueError, "dim", lambda: opsel.cumsum(ONES, 2)),
    (ValueError, "dim", lambda: opsel.cumsum(ONES, 0.5)),
    (ValueError, "dim", lambda: opsel.cumsum(ONES, 10**30)),
    (ValueError, "dim needs", lambda: opsel.sum(ONES, ())),
    (ValueError, "8 dimensions", lambda: opsel.sum(np.ones((1,) * 9))),
    (ValueError, "whole number", lambda: opsel.sum(np.zeros(3, "f4,u1")["f0"])),
    (ValueError, "aligned", lambda: opsel.sum(np.zeros(9, np.uint8)[1:].view(np.float32))),
    (ValueError, "read-only", lambda: opsel.cumsum(ONES, 0, out=FROZEN)),
    (ValueError, "read-only", lambda: opsel.cumsum(ONES, 0, out=Foreign(FROZEN))),
    (ValueError, "overlaps", lambda: opsel.matmul(ONES, ONES, out=ONES)),
    (ValueError, "shape", lambda: opsel.cumsum(ONES, 0, out=np.empty(3, np.float32))),
    (ValueError, "2, not 1", lambda: opsel.cummax(ONES, 0, out=ONES)),
    (ValueError, "type dtype", lambda: opsel.cumsum(ONES, 0, dtype="f64", out=ONES)),
    (ValueError, "ptr falls", lambda: opsel.segment_matmul(ONES, [0, 3, 2], np.stack([ONES] * 2))),
    (ValueError, "0 of biases", lambda: opsel.grouped_matmul([ONES], [ONES], [])),
    (ValueError, "input_shape", lambda: opsel.adaptive_avg_pool_backward(IMAGE, (2, 1, 8, 8))),
]


@pytest.mark.parametrize(("error", "words", "call"), BAD_CALLS)
def test_bad_input_is_refused_with_its_cause(error, words, call):
    with pytest.raises(error, match=words):
        call()
    assert (ONES == 1).all()
