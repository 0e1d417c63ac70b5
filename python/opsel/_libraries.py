"""What the extension asks about array libraries, beyond what DLPack tells it."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy

from opsel import _native

# In the order of opsel_dtype: opsel's name, and the one that NumPy and torch share.
_DTYPES = {
    "f32": "float32",
    "bf16": "bfloat16",
    "f16": "float16",
    "f64": "float64",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "bool": "bool",
    "c64": "complex64",
    "c128": "complex128",
}
_LONG_NAMES = list(_DTYPES.values())
_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged.
_DLPACK_DEFAULT_STREAM = 1

Dims = tuple[int, ...]


@functools.lru_cache(maxsize=64)
def dtype_number(dtype: Any) -> int:
    name = str(numpy.dtype(dtype) if isinstance(dtype, type) else dtype).rpartition(".")[2]
    name = _DTYPES.get(name, name)
    if name not in _LONG_NAMES:
        raise TypeError(f"dtype {dtype!r} is not one of {', '.join(_LONG_NAMES)}")
    return _LONG_NAMES.index(name)


def numpy_bfloat16() -> Any:
    try:
        import ml_dtypes
    except ImportError as error:
        raise TypeError("a NumPy result in bfloat16 needs the ml_dtypes package") from error
    return numpy.dtype(ml_dtypes.bfloat16)


def view_buffer(buffer: Any) -> Any:
    return numpy.asarray(buffer if isinstance(buffer, numpy.generic) else memoryview(buffer))


class Library:
    """A library that follows the array API standard, or NumPy's names as CuPy does."""

    def __init__(self, module: Any) -> None:
        self.module = module
        # Told of each array that was written as `out`.
        self.note_write: Callable[[Any], object] = lambda array: None

    def flaw(self, array: Any, is_complex: bool) -> str | None:
        """Why the array's memory does not tell its whole story, if it does not."""
        return None

    def export(self, array: Any) -> object:
        stream = None
        if array.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES:
            stream = self.stream(array) or _DLPACK_DEFAULT_STREAM
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # The producer predates DLPack 1.0.
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any, dtype: int, shape: Dims, strides: Dims) -> Any:
        if hasattr(like, "__array_namespace__"):
            space = like.__array_namespace__()
            kind = getattr(space, _LONG_NAMES[dtype])
            return space.empty(shape, dtype=kind, device=like.device)
        return getattr(self.module, "empty", numpy.empty)(shape, dtype=_LONG_NAMES[dtype])

    def stream(self, array: Any) -> int:
        """The current CUDA stream, where the library has such a thing."""
        current = getattr(getattr(self.module, "cuda", None), "get_current_stream", None)
        return int(current().ptr) if current else 0


class Torch(Library):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._dtypes = [getattr(module, name) for name in _LONG_NAMES]
        self._forward_ad = module.autograd.forward_ad
        # So that autograd notices when a tensor that it saved is overwritten.
        self.note_write = module.autograd.graph.increment_version
        _native.share_threads(module._C.__file__, module.get_num_threads)

    def flaw(self, array: Any, is_complex: bool) -> str | None:
        if array.requires_grad and self.module.is_grad_enabled():
            return "needs a gradient, which would be lost: use opsel.torch, no_grad() or detach()"
        forward_ad = self._forward_ad
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(array).tangent is not None:
            return "has a forward-mode gradient, which would be lost"
        if array.is_neg() or (is_complex and array.is_conj()):
            return "is a lazy view: call resolve_conj() and resolve_neg() on it"
        return None

    def export(self, array: Any) -> object:
        # `__dlpack__` refuses parameters even without grad mode, and copies nothing either way.
        return self.module.utils.dlpack.to_dlpack(array.detach())

    def empty(self, like: Any, dtype: int, shape: Dims, strides: Dims) -> Any:
        kind = self._dtypes[dtype]
        if like.dtype is kind:  # A keyword costs a tenth of a small call.
            return like.new_empty_strided(shape, strides)
        return like.new_empty_strided(shape, strides, dtype=kind)

    def stream(self, array: Any) -> int:
        return int(self.module.cuda.current_stream(array.device).cuda_stream)


def library_of(kind: type) -> Library:
    torch = sys.modules.get("torch")
    if torch is not None and issubclass(kind, torch.Tensor):
        return Torch(torch)
    return Library(sys.modules.get(kind.__module__.partition(".")[0]))
