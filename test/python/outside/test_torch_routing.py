"""A routed call gives what PyTorch gives, and packed weights follow every change."""

import concurrent.futures
import copy
import inspect
import pickle
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import opsel.torch
from opsel.torch import Routing, accelerate, restore

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 4e-2, torch.float16: 5e-3}
ROUTED = [
    (F.linear, [(2, 5, 8), (6, 8), (6,)], {}),
    (lambda a, b: a @ b.mT, [(2, 1, 5, 8), (3, 6, 8)], {}),
    (torch.matmul, [(8,), (8,)], {}),
    (torch.Tensor.mm, [(5, 8), (8, 6)], {}),
    (torch.bmm, [(2, 5, 8), (2, 8, 6)], {}),
    (torch.addmm, [(6,), (5, 8), (8, 6)], {"alpha": 0.5, "beta": 2}),
    (torch.baddbmm, [(2, 1, 6), (2, 5, 8), (2, 8, 6)], {"beta": 0}),
    (nn.MaxPool1d(3, 2, 1), [(3, 20)], {}),
    (nn.MaxPool2d((3, 2), 2, ceil_mode=True), [(2, 3, 10, 9)], {}),
    (nn.MaxPool2d(2, dilation=2, return_indices=True), [(3, 10, 9)], {}),
    (torch.max_pool3d, [(2, 3, 4, 6, 6)], {"kernel_size": 2}),
    (nn.AvgPool1d(3, 2, 1, ceil_mode=True), [(2, 3, 10)], {}),
    (nn.AvgPool2d(3, 1, 1, count_include_pad=False), [(2, 3, 10, 9)], {}),
    (nn.AdaptiveAvgPool2d((3, 1)), [(2, 3, 10, 9)], {}),
    (nn.AdaptiveMaxPool2d(4), [(2, 3, 10, 9)], {}),
    (nn.AdaptiveMaxPool1d(4, return_indices=True), [(2, 3, 10)], {}),
    (torch.Tensor.cumsum, [(4, 9)], {"dim": -1, "dtype": torch.float32}),
    (torch.cumprod, [(4, 9)], {"dim": 0}),
    (torch.logcumsumexp, [(4, 9)], {"dim": 1}),
    (lambda x: x.cummax(1).indices, [(4, 9)], {}),
    (torch.cummin, [(4, 9)], {"dim": 0}),
    (F.scaled_dot_product_attention, [(2, 3, 70, 8), (2, 3, 90, 8), (2, 3, 90, 8)], {"scale": 0.2}),
    (F.scaled_dot_product_attention, [(2, 5, 500, 8)] * 3, {"is_causal": True}),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("function", "shapes", "options"), ROUTED)
def test_routed_calls_match(function, shapes, options, dtype):
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]
    with Routing() as routing:
        result = function(*inputs, **options)
    assert routing.routed.total() == 1 and not routing.declined
    assert_close(
        result, function(*inputs, **options), rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype]
    )


@pytest.mark.parametrize("batch", [2, 40])
def test_attention_masks_including_rows_that_see_nothing(batch):
    q, k, v = torch.randn(3, batch, 100, 4, 16).transpose(2, 3)
    visible = torch.rand(batch, 1, 100, 100) > 0.5
    visible[1, 0, 7] = False
    for mask in (visible, visible.float().log()):
        with Routing() as routing:
            result = F.scaled_dot_product_attention(q, k, v, mask)
        assert routing.routed
        assert_close(result, F.scaled_dot_product_attention(q, k, v, mask), check_stride=True)


X = torch.arange(32.0).view(1, 2, 4, 4)
DECLINED = [
    lambda: F.avg_pool2d(X, 2, divisor_override=3),
    lambda: F.avg_pool2d(X.long(), 2),
    lambda: F.adaptive_avg_pool2d(X, (None, 2)),
    lambda: torch.cumsum(X / 3, 3, dtype=torch.int32),
    lambda: torch.matmul(X, X, out=torch.empty(0)),
    lambda: torch.mm(X[0, 0].to_sparse(), X[0, 0]),
    lambda: torch.vmap(torch.matmul)(X, X),
    torch.autocast("cpu")(lambda: X @ X),
]


@pytest.mark.parametrize("call", DECLINED)
def test_other_forms_stay_with_pytorch(call):
    expected = call()
    with Routing() as routing:
        result = call()
    assert routing.declined and not routing.routed
    assert_close(result, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: X @ X.half(),
        lambda: torch.bmm(X[0], X[0, :1]),
        lambda: F.max_pool2d(X, 3, padding=2),
        lambda: X @ X[..., :3, :],
    ],
)
def test_pytorch_still_refuses_what_it_refused(call):
    with Routing(), pytest.raises(RuntimeError):
        call()


def test_operators_inside_multi_head_attention_are_routed():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    x = torch.randn(2, 9, 32)
    with torch.no_grad():
        with Routing() as routing:
            result = layer(x)
        assert_close(result, layer(x))
    assert routing.routed["linear"] == (4 if hasattr(torch.overrides, "redispatch_function") else 2)


def test_training_keeps_its_gradients():
    stock = nn.Sequential(nn.Linear(8, 8).requires_grad_(False), nn.Linear(8, 8), nn.MaxPool1d(2))
    routed = accelerate(copy.deepcopy(stock))
    for model in (stock, routed):
        for _ in range(3):
            model(torch.ones(4, 8)).square().sum().backward()
    assert_close(routed[1].weight.grad, stock[1].weight.grad)


@pytest.fixture
def packs(monkeypatch):
    """The shapes of the weights that get packed."""
    shapes, pack = [], opsel.pack
    monkeypatch.setattr(
        opsel, "pack", lambda weights: shapes.append(weights.shape) or pack(weights)
    )
    return shapes


def check(layer, calls=3):
    x = torch.randn(5, 16).to(layer.weight.dtype)
    with torch.no_grad():
        results = [layer(x) for _ in range(calls)]
        expected = F.linear(x, layer.weight, layer.bias)
    for result in results:
        assert_close(result, expected)


def step(layer):
    layer.weight.grad = torch.ones_like(layer.weight)
    torch.optim.SGD([layer.weight], lr=1, fused=True).step()


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: layer.weight.data[3].zero_(),
    "through numpy": lambda layer: layer.weight.detach().numpy().fill(1),
    "through dlpack": lambda layer: np.from_dlpack(layer.weight.detach()).fill(1),
    "through storage": lambda layer: layer.weight.untyped_storage().fill_(0),
    "through opsel": lambda layer: opsel.cumsum(layer.weight.data, 0, out=layer.weight.data),
    "new data": lambda layer: setattr(layer.weight, "data", torch.ones(16, 16)),
    "new view": lambda layer: setattr(layer.weight, "data", layer.weight.data.T),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(torch.ones(16, 16))),
    "new type": lambda layer: layer.double(),
    "state dict": lambda layer: layer.load_state_dict(nn.Linear(16, 16).state_dict()),
    "optimizer": step,
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("change", CHANGES)
def test_changed_weights_never_meet_a_stale_copy(change, mode, packs):
    with mode():
        layer = accelerate(nn.Linear(16, 16))
        check(layer)
        assert len(packs) == 1
        CHANGES[change](layer)
        check(layer)
    assert len(packs) == 2


@pytest.mark.parametrize(
    "alias", [lambda w: w.detach().numpy(), lambda w: np.from_dlpack(w), lambda w: w.numpy()]
)
def test_weights_with_a_live_alias_are_read_in_place(alias, packs):
    layer = accelerate(nn.Linear(16, 16).requires_grad_(False))
    view = alias(layer.weight)
    for value in range(3):
        view[:] = value
        check(layer)
    assert not packs


def test_weights_in_foreign_memory_are_read_in_place(packs):
    memory = np.ones((16, 16), np.float32)
    layer = nn.Linear(16, 16)
    layer.weight = nn.Parameter(torch.from_numpy(memory))
    check(accelerate(layer))
    memory[:] = 2
    check(layer)
    assert not packs and layer.weight[0, 0] == 2


def test_weights_mapped_from_a_checkpoint_are_packed(packs, tmp_path):
    torch.save(nn.Linear(16, 16).state_dict(), tmp_path / "weights")
    layer = nn.Linear(16, 16)
    layer.load_state_dict(torch.load(tmp_path / "weights", mmap=True), assign=True)
    check(accelerate(layer))
    assert len(packs) == 1


def test_weights_that_keep_changing_are_not_packed(packs):
    layer = accelerate(nn.Linear(16, 16))
    for _ in range(4):
        layer.weight.data.add_(1)
        check(layer, calls=1)
    assert not packs


def test_weights_are_repacked_for_new_settings(packs):
    layer = accelerate(nn.Linear(16, 16))
    check(layer)
    previous = opsel.configure(max_isa="baseline")
    try:
        with Routing() as routing:
            check(layer)
    finally:
        opsel.configure(**previous)
    assert not routing.declined


def test_a_copy_dies_with_its_weights(packs):
    layer = nn.Linear(16, 16)
    with Routing():
        check(layer)
    storage = weakref.ref(layer.weight.untyped_storage())
    del layer
    assert packs and storage() is None


def test_weights_can_move_to_shared_memory():
    layer = accelerate(nn.Linear(16, 16))
    check(layer)
    layer.share_memory().weight.data.add_(1)
    check(layer)


def test_threads_share_one_copy(packs):
    layer = accelerate(nn.Linear(16, 16))
    x = torch.randn(5, 16)
    expected = F.linear(x, layer.weight, layer.bias).detach()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for result in pool.map(torch.no_grad()(layer), [x] * 200):
            assert_close(result, expected)
    assert len(packs) == 1


def test_an_accelerated_model_is_still_an_ordinary_module(packs):
    layer = nn.Linear(16, 16)
    signature, keys = inspect.signature(layer.forward), list(layer.state_dict())
    check(accelerate(accelerate(layer)))
    assert (inspect.signature(layer.forward), list(layer.state_dict())) == (signature, keys)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        twin.weight.data.zero_()
        check(twin)
    assert len(packs) == 3
    with pytest.raises(RuntimeError):
        layer(torch.ones(3))
    check(restore(layer))
    assert len(packs) == 3


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracers_see_pytorch_operators():
    layer, x = accelerate(nn.Linear(16, 16)), torch.ones(2, 16)
    with torch.no_grad():
        tracers = [torch.export.export(layer, (x,)).module(), torch.compile(layer, backend="eager")]
        if hasattr(torch.jit, "trace"):  # Recent versions have dropped it.
            tracers.append(torch.jit.trace(layer, x))
        for traced in tracers:
            assert_close(traced(2 * x), layer(2 * x))
