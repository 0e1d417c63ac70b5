"""opsel's own functions on torch tensors, and on PyTorch's threads."""

import os
import subprocess
import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

import opsel


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.complex64])
def test_torch_in_torch_out(dtype):
    x = torch.arange(24.0).to(dtype).view(4, 6)[1:, ::2].T
    assert_close(opsel.cumsum(x, 1), x.cumsum(1))
    assert_close(opsel.sum(x.expand(2, 3, 3), 0), 2 * x)


def test_results_follow_the_memory_format_and_the_first_operand():
    x = torch.randn(2, 8, 6, 6).to(memory_format=torch.channels_last)
    assert opsel.max_pool(x, 2).is_contiguous(memory_format=torch.channels_last)
    a = torch.randn(3, 3)
    assert_close(opsel.matmul(a, a.numpy(), dtype=torch.float32), a @ a)
    assert not isinstance(opsel.matmul(a.numpy(), a), torch.Tensor)


def test_a_gradient_is_never_dropped():
    x = torch.ones(3, 3, requires_grad=True)
    plain = torch.ones(3, 3)
    for call in (
        lambda: opsel.matmul(plain, x),
        lambda: opsel.pack(x),
        lambda: opsel.cumsum(plain, 0, out=x),
    ):
        with pytest.raises(ValueError, match="needs a gradient"):
            call()
    with torch.no_grad():
        assert opsel.sum(x) == 9
    with forward_ad.dual_level(), pytest.raises(ValueError, match="forward-mode"):
        opsel.sum(forward_ad.make_dual(plain, plain))


def test_autograd_notices_that_out_overwrote_a_saved_tensor():
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    opsel.cumsum(saved, 0, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_out_may_be_an_inference_tensor():
    with torch.inference_mode():
        x = torch.ones(3)
        assert opsel.cumsum(x, 0, out=x).tolist() == [1, 2, 3]


def test_tensors_that_are_not_their_memory_are_refused():
    z = torch.tensor([1j])
    for x in (z.conj(), z.conj().imag, torch.eye(2).to_sparse(), torch.ones(2, device="meta")):
        with pytest.raises(ValueError, match="operand x"):
            opsel.sum(x)
    with pytest.raises(ValueError, match="operand x"):
        torch.vmap(opsel.sum)(torch.ones(2, 2))


THREADS = """
import os, torch, opsel
count = lambda: len(os.listdir("/proc/self/task"))
x = torch.ones(512, 512)
for threads in (3, 1, 2):
    torch.set_num_threads(threads)
    expected = x * 512
    before = count()
    assert torch.equal(opsel.matmul(x, x), expected)
    assert opsel.info()["threads"] == str(threads) and count() <= before
"""


@pytest.mark.parametrize("limit", ["64", "1"])
def test_opsel_starts_no_thread_beside_pytorch_even_with_a_short_team(limit):
    environment = {**os.environ, "OMP_THREAD_LIMIT": limit}
    subprocess.run([sys.executable, "-c", THREADS], env=environment, check=True, timeout=120)
