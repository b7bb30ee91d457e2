"""Working through a long sequence a part at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

S = TypeVar("S", bound=Sequence[Any])


def sliced(items: S, size: int) -> Iterator[S]:
    """Each of that size, but for the last."""
    return (cast(S, items[start : start + size]) for start in range(0, len(items), size))
