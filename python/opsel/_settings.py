"""How algorithms are chosen, and what there is to choose from."""

import dataclasses
import operator
import os
import re
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from opsel import _native

Path: TypeAlias = str | os.PathLike[str]

# In the order of opsel_strategy, and of the bits of opsel_trait.
_STRATEGIES = (None, "heuristic", "cached", "profile")
_TRAITS = ("deterministic", "batch_invariant", "capture_safe", "naive")
_NO_WORKSPACE = 1


class Settings(TypedDict, total=False):
    """What `configure` takes and returns."""

    strategy: Literal["heuristic", "cached", "profile"] | None
    cache: Path | None
    base_cache: Path | None
    record: Path | None
    threads: int | None
    max_isa: Literal["baseline", "avx2", "avx512", "avx512_bf16"] | None
    workspace_limit: int | None
    deterministic: bool | None
    batch_invariant: bool | None


_current: Any = dict.fromkeys(Settings.__annotations__)


def _path(path: Path | None) -> str | None:
    text = None if path is None else os.fsdecode(path)
    if text and "\0" in text:  # The library would see another, shorter path.
        raise ValueError(f"a path must be free of null characters, unlike {text!r}")
    return text


def _count(name: str, value: int, least: int, most: int) -> int:
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return value


def configure(**changes: Unpack[Settings]) -> Settings:
    """Change settings for the whole process, and return all of them as they were.

    A setting that is left out keeps its value. None restores the default, which is the
    environment variable where there is one. If any value is refused, nothing changes.

    strategy: "heuristic"; "cached", the default; or "profile", which times each new problem.
    cache: the file of tuning records, which need not exist. "profile" adds to it.
    base_cache: a read-only cache beneath it.
    record: a workload file that gains the problems that run.
    threads: the size of opsel's own pool. By default, PyTorch's threads are used if it is.
    max_isa: the best instruction set to use.
    workspace_limit: the most scratch memory for one call, in bytes.
    deterministic: a result's bits depend on neither timing, the cache nor the thread count.
    batch_invariant: nor do a row's bits depend on the rest of the batch.
    """
    if unknown := changes.keys() - _current.keys():
        raise TypeError(f"unknown setting {min(unknown)}; there are {', '.join(_current)}")
    new = {**_current, **changes}
    if new["strategy"] not in _STRATEGIES:
        raise ValueError(f"strategy must be heuristic, cached or profile, not {new['strategy']!r}")
    limit, threads = new["workspace_limit"], new["threads"]
    _native.configure(
        _STRATEGIES.index(new["strategy"]),
        0 if limit is None else _count("workspace_limit", limit, 0, 2**63) or _NO_WORKSPACE,
        sum(1 << bit for bit, trait in enumerate(_TRAITS) if new.get(trait)),
        0 if threads is None else _count("threads", threads, 1, 2**31 - 1),
        new["max_isa"],
        *(_path(new[name]) for name in ("cache", "base_cache", "record")),
    )
    previous: Settings = _current.copy()
    _current.update(changes)
    return previous


def save_cache(path: Path | None = None) -> None:
    """Merge what "profile" has measured into `path`, or into `cache`, raising if that fails."""
    _native.save_cache(_path(path))


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """One way to run a problem."""

    name: str
    choice: str
    """The name with its configuration and children. `algo=` takes either."""
    refusal: str | None
    """Why it cannot run under the settings, or None if it can."""
    workspace: int
    traits: frozenset[str]
    seconds: float | None
    """Its time in the cache, if it has been measured."""
    picked: bool

    @property
    def available(self) -> bool:
        return self.refusal is None


def _gpu_number(device: str) -> int | None:
    match = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device))
    if match is None:
        raise ValueError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    return int(match[2] or 0) if match[1] else None


def algorithms(problem: str, *, device: str = "cpu") -> list[Algorithm]:
    """List every algorithm for a problem such as "matmul a=f32:8x64 b=f32:64x64".

    Under the "profile" strategy this tunes the problem first.
    """
    rows = _native.survey(problem, _gpu_number(device))
    return [
        Algorithm(
            name=re.split(r"\W", choice)[0],
            choice=choice,
            refusal=refusal,
            workspace=workspace,
            traits=frozenset(name for bit, name in enumerate(_TRAITS) if traits >> bit & 1),
            seconds=seconds or None,
            picked=picked,
        )
        for choice, refusal, workspace, traits, seconds, picked in rows
    ]


def info(device: str = "cpu") -> dict[str, str]:
    """Return the device's model, instruction set, thread count and library versions."""
    return _native.properties(_gpu_number(device))
