"""Sends a model's operators to opsel as it calls them, so it needs no tracing or rewriting."""

import collections
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode

from opsel.torch import _weights
from opsel.torch._routes import ROUTES

Model = TypeVar("Model", bound=torch.nn.Module)

_MULTI_HEAD_ATTENTION = torch.nn.functional.multi_head_attention_forward
_redispatch = getattr(torch.overrides, "redispatch_function", None)  # Only in recent versions.


def _is_observed() -> bool:
    """Whether something records or transforms PyTorch's operators, and would miss opsel's."""
    return bool(
        torch.is_autocast_enabled("cpu")
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
        or torch.compiler.is_compiling()
    )


class Routing(TorchFunctionMode):
    """A context in which this thread's linear, matmul, pooling and scan operators use opsel.

    A call stays with PyTorch if it needs a gradient, or is not on dense floating CPU tensors.
    `routed` and `declined` count the calls of each function that did and did not reach opsel.
    """

    def __init__(self) -> None:
        super().__init__()
        self.routed: collections.Counter[str] = collections.Counter()
        self.declined: collections.Counter[str] = collections.Counter()

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func not in ROUTES:
            if func is _MULTI_HEAD_ATTENTION and _redispatch is not None:
                with self:  # Or the operators that it calls would not be seen.
                    return _redispatch(func, types, args, kwargs)
            return func(*args, **kwargs) if kwargs else func(*args)
        name, route = ROUTES[func]
        kwargs = kwargs or {}
        if not _is_observed():
            try:
                result = route(*args, **kwargs)
            except (TypeError, ValueError):
                pass  # PyTorch takes more forms, and has its own words for bad ones.
            else:
                self.routed[name] += 1
                return result
        self.declined[name] += 1
        return func(*args, **kwargs)


def _is_routing() -> bool:
    modes = torch.overrides._get_current_function_mode_stack()
    return any(isinstance(mode, Routing) for mode in modes)


def _routed_call(forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling() or _is_routing():
        return forward(*args, **kwargs)
    with Routing():
        return forward(*args, **kwargs)


def _is_accelerated(model: torch.nn.Module) -> bool:
    return getattr(model.forward, "func", None) is _routed_call


def accelerate(model: Model) -> Model:
    """Make `model` run its forward under `Routing`, and return it.

    Its modules, parameters and state_dict stay as they are. Use it under `torch.inference_mode()`
    or `torch.no_grad()`: calls that need a gradient stay with PyTorch. Weights are packed on their
    second use, which takes as much memory again, and the copy is dropped when they change.
    """
    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise TypeError(f"model must be an eager torch.nn.Module, not {type(model).__name__}")
    _weights.unmap(model)
    if not _is_accelerated(model):
        routed = functools.partial(_routed_call, model.forward)
        # Callers such as transformers' `generate` read the signature through `__wrapped__`.
        model.forward = functools.update_wrapper(routed, model.forward)
    return model


def restore(model: Model) -> Model:
    """Undo `accelerate`, free the packed weights, and return `model`."""
    if _is_accelerated(model):
        original = vars(model).pop("forward").args[0]
        if model.forward != original:  # Something else had replaced it first.
            model.forward = original
    _weights.forget(model)
    return model
