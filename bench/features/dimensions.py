"""Tensor dimensions that are computed by tensor operations, such as a clip's window count and window size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

_converter: ContextVar[Callable[[Tensor], int]] = ContextVar("dimension_converter", default=int)


def to_dimension(value: Tensor) -> int:
    """Convert a scalar integer tensor to a size. During export, the result is a symbolic size."""
    return _converter.get()(value)


@contextmanager
def override_dimensions(converter: Callable[[Tensor], int]) -> Iterator[None]:
    """Make `to_dimension` call `converter` within the context."""
    token = _converter.set(converter)
    try:
        yield
    finally:
        _converter.reset(token)
