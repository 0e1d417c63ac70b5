from collections.abc import Callable
from typing import Any, final

version: str

class UnavailableError(ValueError): ...

@final
class Packed:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def format(self) -> str: ...
    @property
    def nbytes(self) -> int: ...

def run(
    op: str,
    inputs: dict[str, object],
    attributes: dict[str, object],
    out: object,
    dtype: object,
    algo: str | None,
) -> Any: ...

run_lists = run

def pack(weights: object, input_dtype: object, algo: str | None) -> Packed: ...
def survey(text: str, gpu: int | None) -> list[tuple[str, str | None, int, int, float, bool]]: ...
def properties(gpu: int | None) -> dict[str, str]: ...
def configure(
    strategy: int,
    workspace_limit: int,
    traits: int,
    threads: int,
    max_isa: str | None,
    cache: str | None,
    base_cache: str | None,
    record: str | None,
) -> None: ...
def save_cache(path: str | None) -> None: ...
def share_threads(library: str, count_threads: Callable[[], int]) -> None: ...
