"""A small random GPT-2, its checkpoint, and its logits by the textbook in plain Python."""

import json
import math
import random
import struct
from pathlib import Path

Vector = list[float]
WIDTH, HEADS, LAYERS, POSITIONS, VOCABULARY = 16, 2, 2, 72, 50
CONFIG = {
    "n_embd": WIDTH,
    "n_head": HEADS,
    "n_layer": LAYERS,
    "n_positions": POSITIONS,
    "vocab_size": VOCABULARY,
}


def _shapes() -> dict[str, list[int]]:
    shapes = {"wte.weight": [VOCABULARY, WIDTH], "wpe.weight": [POSITIONS, WIDTH]}
    parts = {"ln_f": [WIDTH]}
    for layer in range(LAYERS):
        parts |= {
            f"h.{layer}.ln_1": [WIDTH],
            f"h.{layer}.attn.c_attn": [WIDTH, 3 * WIDTH],
            f"h.{layer}.attn.c_proj": [WIDTH, WIDTH],
            f"h.{layer}.ln_2": [WIDTH],
            f"h.{layer}.mlp.c_fc": [WIDTH, 4 * WIDTH],
            f"h.{layer}.mlp.c_proj": [4 * WIDTH, WIDTH],
        }
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


SHAPES = _shapes()
_random = random.Random(1)
# Multiples of 1/64, so that every stored type holds them exactly.
WEIGHTS = {
    name: [_random.randint(-48, 48) / 64 for _ in range(math.prod(shape))]
    for name, shape in SHAPES.items()
}


def _encode(value: float, dtype: str) -> bytes:
    single = struct.pack("<f", value)
    return {"F32": single, "BF16": single[2:], "F16": struct.pack("<e", value)}[dtype]


def save(folder: Path, dtype: str = "F32", prefix: str = "transformer.") -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, values in WEIGHTS.items():
        begin = len(data)
        data += b"".join(_encode(value, dtype) for value in values)
        entry = {"dtype": dtype, "shape": SHAPES[name], "data_offsets": [begin, len(data)]}
        header[prefix + name] = entry
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(CONFIG))


def _dot(a: Vector, b: Vector) -> float:
    return sum(a[i] * b[i] for i in range(len(a)))


def _add(a: Vector, b: Vector) -> Vector:
    return [a[i] + b[i] for i in range(len(a))]


def _row(table: str, index: int) -> Vector:
    return WEIGHTS[f"{table}.weight"][index * WIDTH : (index + 1) * WIDTH]


def _linear(name: str, x: Vector) -> Vector:
    weights, bias = WEIGHTS[f"{name}.weight"], WEIGHTS[f"{name}.bias"]
    return [_dot(x, weights[j :: len(bias)]) + bias[j] for j in range(len(bias))]


def _norm(name: str, x: Vector) -> Vector:
    centred = [value - sum(x) / WIDTH for value in x]
    deviation = math.sqrt(_dot(centred, centred) / WIDTH + 1e-5)
    scaled = [centred[i] / deviation * WEIGHTS[f"{name}.weight"][i] for i in range(WIDTH)]
    return _add(scaled, WEIGHTS[f"{name}.bias"])


def _gelu(x: float) -> float:
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def softmax(x: Vector) -> Vector:
    powers = [math.exp(value - max(x)) for value in x]
    return [power / sum(powers) for power in powers]


def _attend(history: list[Vector]) -> Vector:
    depth = WIDTH // HEADS
    out = []
    for start in range(0, WIDTH, depth):
        query = history[-1][start : start + depth]
        shares = softmax([_dot(query, qkv[WIDTH + start :]) / depth**0.5 for qkv in history])
        out += [_dot(shares, [qkv[2 * WIDTH + start + i] for qkv in history]) for i in range(depth)]
    return out


def logits(tokens: list[int]) -> list[Vector]:
    """Those that follow each token."""
    histories: list[list[Vector]] = [[] for _ in range(LAYERS)]
    rows = []
    for position, token in enumerate(tokens):
        x = _add(_row("wte", token), _row("wpe", position))
        for layer, history in enumerate(histories):
            h = f"h.{layer}"
            history.append(_linear(f"{h}.attn.c_attn", _norm(f"{h}.ln_1", x)))
            x = _add(x, _linear(f"{h}.attn.c_proj", _attend(history)))
            inner = [_gelu(value) for value in _linear(f"{h}.mlp.c_fc", _norm(f"{h}.ln_2", x))]
            x = _add(x, _linear(f"{h}.mlp.c_proj", inner))
        x = _norm("ln_f", x)
        rows.append([_dot(x, _row("wte", word)) for word in range(VOCABULARY)])
    return rows
