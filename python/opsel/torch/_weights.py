"""Packed copies of parameters that cannot go stale.

A tensor's version counter misses writes through `.data`, NumPy and inference mode. So a packed
parameter's storage is marked copy-on-write instead. PyTorch clears that mark whenever anything
asks for a writable pointer, at no cost when there is no second owner. Pointers that were handed
out earlier are ruled out by packing only while nothing else refers to the storage.
"""

import dataclasses
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

import opsel


@dataclasses.dataclass
class _Watch:
    can_be_marked: bool = True
    # Whose data the storage held when it was marked, and the copy that was made of it.
    identity: object = None
    packed: opsel.Packed | None = None
    # Marking is not safe beside another thread's request for the pointer.
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


_watches: weakref.WeakKeyDictionary[torch.UntypedStorage, _Watch] = weakref.WeakKeyDictionary()


def _identity(weight: Tensor, transposed: bool) -> object:
    version = 0 if weight.is_inference() else weight._version
    return version, transposed, weight.dtype, weight.shape, weight.stride(), weight.storage_offset()


def _is_unshared(weight: Tensor) -> bool:
    # PyTorch 2.7 cannot tell, so nothing is packed.
    if not hasattr(torch._C, "_storage_Use_Count"):
        return False
    owners = 2  # The parameter, and the storage's Python object.
    count = torch._C._storage_Use_Count(weight.untyped_storage()._cdata)
    return count == owners and weight._use_count() == 1


def multiply(weight: Tensor, transposed: bool, product: Callable[[object], Tensor]) -> Tensor:
    """Return `product` of the weight, which is packed if it is unchanged since its last use."""
    if type(weight) is not torch.nn.Parameter:
        return product(weight.mT if transposed else weight)
    storage = weight.untyped_storage()
    watch = _watches.get(storage) or _watches.setdefault(storage, _Watch())
    identity = _identity(weight, transposed)
    packed = watch.packed
    if packed is not None and torch._C._is_cow_tensor(weight) and watch.identity == identity:
        try:
            return product(packed)
        except opsel.UnavailableError:  # The settings have changed, and no longer read this format.
            watch.packed = None
    if not watch.can_be_marked:
        return product(weight.mT if transposed else weight)

    with watch.lock:
        is_settled = torch._C._is_cow_tensor(weight) and watch.identity == identity
        if not is_settled:
            watch.packed = watch.identity = None
        elif watch.packed is not None:  # Another thread was first.
            return product(watch.packed)
        is_unshared = _is_unshared(weight)
        operand = weight.mT if transposed else weight
        packed = opsel.pack(operand) if is_settled and is_unshared else None
        result = product(packed or operand)
        # Reading took a writable pointer, as DLPack always does, so the mark comes last.
        if is_unshared and _mark(weight, watch):
            watch.identity, watch.packed = identity, packed
        return result


def _mark(weight: Tensor, watch: _Watch) -> bool:
    try:
        torch._lazy_clone(weight)
    except RuntimeError:  # The memory is not PyTorch's own: NumPy's, shared, or a mapped file.
        watch.can_be_marked = False
    return watch.can_be_marked


def _private_file_mappings() -> Iterator[range]:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, _, _, inode = line.split()[:5]
        if permissions.endswith(b"p") and inode != b"0":
            yield range(*(int(end, 16) for end in span.split(b"-")))


def _dense_parameters(model: torch.nn.Module) -> Iterator[Tensor]:
    for each in model.parameters():
        if type(each) is torch.nn.Parameter and each.layout is torch.strided and each.is_cpu:
            yield each


def unmap(model: torch.nn.Module) -> None:
    """Read parameters that are still mapped from a checkpoint into PyTorch's own memory.

    In the file they cannot be marked, and safetensors may leave them misaligned.
    """
    mappings = list(_private_file_mappings())
    for each in _dense_parameters(model):
        if each.untyped_storage().resizable() or not _is_unshared(each):
            continue
        address = each.data_ptr()
        if any(address in mapping for mapping in mappings):
            with torch.inference_mode(each.is_inference()):
                each.data = each.detach().clone()


def forget(model: torch.nn.Module) -> None:
    """Free the copies of a model's parameters."""
    for each in _dense_parameters(model):
        _watches.pop(each.untyped_storage(), None)
