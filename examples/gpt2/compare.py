"""Checks the engine's logits against Hugging Face transformers, or times the two in turns."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
TEXT = (
    "The lighthouse keeper climbed the stairs each evening, trimmed the wick and wrote the weather"
    " in a ledger. In forty years he had missed only one night, and nobody in the village would"
    " say what had happened on it. When the harbour board decided to replace him with a machine,"
    " they sent a young engineer from the capital, who arrived by the morning ferry with two crates"
    " of instruments and a bad cold. She expected an argument. Instead the old man gave her tea,"
    " showed her where the roof leaked, and asked whether her machine could hear a ship's bell"
    " through fog. She admitted that it could not. He nodded, took the ledger down from its shelf,"
    " and opened it at the page that had been left blank. "
)
TOP_P = 0.9
F32_TOLERANCE = 2e-3  # Logits are about -100, and the two differ in the order of their sums.
Speeds = tuple[float, float]


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder = options.model
        if not Path(self.folder).is_dir():
            files = ["config.json", "model.safetensors", "tokenizer.json"]
            self.folder = snapshot_download(options.model, allow_patterns=files)
        words = transformers.AutoTokenizer.from_pretrained(self.folder).encode(TEXT)
        self.prompt = [words[i % len(words)] for i in range(options.prompt)]

    def load(self, dtype: str) -> transformers.GPT2LMHeadModel:
        return transformers.GPT2LMHeadModel.from_pretrained(self.folder, dtype=TYPES[dtype])

    def engine(self, dtype: str, *words: object) -> subprocess.CompletedProcess[str]:
        command = [self.options.engine, self.folder, *self.prompt, "--dtype", dtype, *words]
        command += ["--tokens", self.options.tokens, "--top-p", TOP_P]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return done

    def check(self, dtype: str) -> bool:
        """Gives transformers the tokens that the engine drew, and compares every step."""
        with tempfile.NamedTemporaryFile() as file:
            drawn = [int(word) for word in self.engine(dtype, "--logits", file.name).stdout.split()]
            ours = torch.from_numpy(np.fromfile(file.name, np.float32)).view(len(drawn), -1)
        tokens = torch.tensor([self.prompt + drawn[:-1]])
        exact, theirs = (
            self.load(name)(tokens, logits_to_keep=len(drawn)).logits[0].float()
            for name in ["f32", dtype]
        )
        error, own = (ours - exact).abs(), (theirs - exact).abs()
        same = int((ours.argmax(1) == exact.argmax(1)).sum())
        print(
            f"{dtype:4}  logit error: mean {error.mean():.2g}, largest {error.max():.2g}"
            f" (transformers {own.mean():.2g}, {own.max():.2g});"
            f" same best token at {same} of {len(drawn)} steps"
        )
        if dtype == "f32":
            return bool(error.max() <= F32_TOLERANCE)
        # Rounding makes the largest of millions of errors a matter of luck, within a factor.
        return bool(error.mean() <= own.mean() and error.max() <= 2 * own.max())

    def time_engine(self, dtype: str) -> Speeds:
        """The second sample of a process, when its plans are made and its pages touched."""
        log = self.engine(dtype, "--samples", 2).stderr
        prefill, decode = re.findall(r"([\d.]+) tokens/s", log)[-2:]
        return float(prefill), float(decode)

    def time_transformers(self, model: transformers.GPT2LMHeadModel, tokens: int) -> Speeds:
        clock = Clock()
        model.generate(
            torch.tensor([self.prompt]),
            do_sample=True,
            top_p=TOP_P,
            top_k=0,
            max_new_tokens=tokens,
            eos_token_id=None,
            streamer=clock,
        )
        start, prefilled, *decoded = clock.times
        return len(self.prompt) / (prefilled - start), len(decoded) / (decoded[-1] - prefilled)

    def time(self, dtype: str) -> None:
        model = self.load(dtype)
        self.time_transformers(model, 3)
        # PyTorch's idle threads stop spinning while the engine loads its weights.
        rounds = [
            (self.time_engine(dtype), self.time_transformers(model, self.options.tokens))
            for _ in range(self.options.rounds)
        ]
        for phase, name in enumerate(["prefill", "decode"]):
            ours, theirs = (statistics.median(r[side][phase] for r in rounds) for side in [0, 1])
            print(
                f"{dtype:4}  {name:7}  engine {ours:6.0f}  transformers {theirs:6.0f} tokens/s"
                f"  {ours / theirs:5.2f}x"
            )


class Clock:
    """A streamer for `generate`, which puts the prompt and then each new token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("action", choices=["check", "time"])
    parser.add_argument("--engine", required=True, help="the gpt2 program")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--dtype", nargs="+", choices=TYPES, default=list(TYPES), help="types")
    parser.add_argument("--prompt", type=int, default=128, help="tokens in the prompt")
    parser.add_argument("--tokens", type=int, default=64, help="tokens to draw, 2 or more")
    parser.add_argument("--rounds", type=int, default=3, help="timings to take the median of")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for both")
    options = parser.parse_args()
    if min(options.prompt, options.tokens - 1, options.rounds, options.threads) < 1:
        parser.error("counts must be positive, and --tokens at least 2")

    os.environ["OPSEL_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    comparison = Comparison(options)
    with torch.inference_mode():
        if options.action == "check":
            failed = [dtype for dtype in options.dtype if not comparison.check(dtype)]
            return 1 if failed else 0
        for dtype in options.dtype:
            comparison.time(dtype)
    return 0


if __name__ == "__main__":
    sys.exit(main())
