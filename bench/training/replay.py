"""Replaying a training update as a CUDA graph, since launching its kernels takes longer than running them."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# Plain calls of each shape before it is recorded. They pick cuDNN's kernels and create Adam's state.
PLAIN_CALLS = 2
Shapes = tuple[torch.Size, ...]


@cache
def _recording_stream(gpu: torch.device) -> torch.cuda.Stream:
    """One for each GPU, since cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream(gpu)


class Replay:
    """`update`, with a graph for each shape of its inputs. A result holds until the next call."""

    def __init__(self, update: Callable[..., Tensor], gpu: torch.device) -> None:
        self._update, self._gpu = update, gpu
        self._stream, self._memory = _recording_stream(gpu), torch.cuda.graph_pool_handle()
        self._calls: Counter[Shapes] = Counter()
        self.graphs: dict[Shapes, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        self._calls[shapes] += 1
        if self._calls[shapes] == PLAIN_CALLS + 1 and self._has_room():
            self._record(shapes, [tensor.clone() for tensor in inputs])
        if shapes not in self.graphs:
            return self._plain(inputs)
        graph, recorded_inputs, result = self.graphs[shapes]
        for recorded, tensor in zip(recorded_inputs, inputs, strict=True):
            recorded.copy_(tensor)
        graph.replay()
        return result

    def _has_room(self) -> bool:
        """Graphs hold their memory beside that of plain calls, and must not make a run fail that fits."""
        return torch.cuda.mem_get_info(self._gpu)[0] > 3 * torch.cuda.max_memory_allocated(self._gpu)

    def _plain(self, inputs: tuple[Tensor, ...]) -> Tensor:
        caller = torch.cuda.current_stream(self._gpu)
        self._stream.wait_stream(caller)
        with torch.cuda.stream(self._stream):
            result = self._update(*inputs)
        caller.wait_stream(self._stream)
        return result

    def _record(self, shapes: Shapes, inputs: list[Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._memory, self._stream):
            result = self._update(*inputs)
        self.graphs[shapes] = graph, inputs, result
