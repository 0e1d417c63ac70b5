"""Times two Hugging Face models through opsel.torch and in stock PyTorch, and compares outputs.

Both run on the same OpenMP threads, so they take turns in one process.
"""

import argparse
import copy
import functools
import math
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy
import torch
import transformers

import opsel
import opsel.torch

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
TEXT = (
    "The lighthouse keeper climbed the stairs each evening, counted the ships on the horizon, and "
    "wrote down the weather in a book that nobody but the inspector would ever read. "
)
PROMPT, NEW_TOKENS = 32, 32

Case = Callable[[Any, torch.Tensor], torch.Tensor]


def encode(batch: int, length: int) -> Case:
    return lambda model, ids: model(ids[: batch * length].view(batch, length)).last_hidden_state


def prefill(model: Any, ids: torch.Tensor) -> torch.Tensor:
    return model(ids[None, :128]).logits


def decode(model: Any, ids: torch.Tensor) -> torch.Tensor:
    """Feeds both contenders the same tokens, so that every step's logits can be compared."""
    step = model(ids[None, :PROMPT], logits_to_keep=1)
    logits = [step.logits]
    for at in range(PROMPT, PROMPT + NEW_TOKENS - 1):
        step = model(ids[None, at : at + 1], past_key_values=step.past_key_values)
        logits.append(step.logits)
    return torch.cat(logits, 1)


MODELS: dict[str, tuple[str, str, dict[str, Case]]] = {
    "minilm": (
        ENCODER,
        "AutoModel",
        {"1 x 16": encode(1, 16), "1 x 128": encode(1, 128), "16 x 64": encode(16, 64)},
    ),
    "distilgpt2": (DECODER, "AutoModelForCausalLM", {"prefill 128": prefill, "decode 32": decode}),
}


def race(contenders: list[Callable[[], object]], seconds: float) -> list[float]:
    """Median times from alternating turns. A turn has several calls, to warm the caches."""
    times: list[list[float]] = [[] for _ in contenders]
    start = time.perf_counter()
    while time.perf_counter() - start < seconds or len(times[0]) < 3:
        for contender, samples in zip(contenders, times, strict=True):
            turn = time.perf_counter()
            while time.perf_counter() - turn < 0.1:
                samples.append(timeit.timeit(contender, number=1))
    return [statistics.median(samples) for samples in times]


def error(output: torch.Tensor, exact: torch.Tensor) -> float:
    return float((output.float() - exact).norm() / exact.norm())


def measure(name: str, dtypes: list[str], seconds: float) -> bool:
    """Returns whether each output is as close to stock f32 as it should be."""
    source, loader, cases = MODELS[name]
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(source).encode(TEXT)).repeat(64)

    def load(dtype: str) -> Any:
        return getattr(transformers, loader).from_pretrained(source, dtype=TYPES[dtype])

    reference, all_match = load("f32"), True
    for dtype in dtypes:
        # The copy gives stock PyTorch aligned weights in its own memory too.
        stock, routed = copy.deepcopy(load(dtype)), opsel.torch.accelerate(load(dtype))
        for label, case in cases.items():
            contenders = [functools.partial(case, model, ids) for model in (stock, routed)]
            with torch.inference_mode():
                exact = case(reference, ids)
                contenders[1]()  # Weights are packed on their second use.
                theirs, ours = (error(contender(), exact) for contender in contenders)
                before, after = race([*contenders], seconds) if seconds else (math.nan, math.nan)
            matches = ours <= max(1.5 * theirs, 1e-5)
            all_match &= matches
            print(
                f"{name:11}{dtype:5}{label:12}{before * 1e3:9.2f}{after * 1e3:9.2f}"
                f"{before / after:7.2f}x{theirs:10.1e}{ours:10.1e}{'' if matches else '  WRONG'}",
                flush=True,
            )
    return all_match


def measure_calls() -> None:
    calls = ["matmul(x, x, bias)", "matmul(x, x, out=out)", "max_pool(image, 2)", "cumsum(x, 1)"]
    for library in (numpy, torch):
        x = library.ones((4, 4), dtype=library.float32)
        names = {**vars(opsel), "x": x, "bias": x[0], "out": x + 1, "image": x[None, None]}
        for call in calls:
            seconds = statistics.median(timeit.repeat(call, globals=names, number=2000, repeat=15))
            print(f"{library.__name__:6}{call:24}{seconds / 2000 * 1e6:5.2f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--dtype", choices=TYPES, action="append")
    parser.add_argument("--seconds", type=float, default=2, help="for each case; 0 only compares")
    parser.add_argument("--calls", action="store_true", help="time tiny calls instead")
    options = parser.parse_args()
    if options.calls:
        return measure_calls()
    transformers.logging.disable_progress_bar()
    print(f"PyTorch {torch.__version__}, {opsel.info()['machine']}")
    print(f"{'':28}{'stock ms':>9}{'opsel ms':>9}{'gain':>8}  errors against stock f32")
    dtypes = options.dtype or list(TYPES)
    results = [measure(name, dtypes, options.seconds) for name in options.model or MODELS]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
