"""Real models give stock PyTorch's outputs through opsel.torch."""

import benchmark
import pytest
import torch
import transformers

import opsel.torch


@pytest.mark.parametrize("name", benchmark.MODELS)
def test_outputs_match_in_every_type(name):
    assert benchmark.measure(name, list(benchmark.TYPES), seconds=0)


def test_generate_picks_the_same_tokens_with_every_product_routed():
    tokenizer = transformers.AutoTokenizer.from_pretrained(benchmark.DECODER, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = tokenizer([benchmark.TEXT, "Once upon a"], padding=True, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(benchmark.DECODER)
    expected = model.generate(**prompts, max_new_tokens=16)
    opsel.torch.accelerate(model)
    with opsel.torch.Routing() as routing:
        assert torch.equal(model.generate(**prompts, max_new_tokens=16), expected)
    assert (routing.routed["addmm"], routing.routed["linear"]) == (16 * 6 * 4, 16)
