"""Which of a transformer's layers serve as its stages."""

from collections.abc import Sequence

from torch import Tensor

STAGES = 4


def at_even_depths(hidden_states: Sequence[Tensor]) -> list[Tensor]:
    """From the first layer's output to the last one's. The states begin with the embeddings."""
    layers = len(hidden_states) - 1
    return [
        hidden_states[at]
        for at in sorted({1 + round(part * (layers - 1) / (STAGES - 1)) for part in range(STAGES)})
    ]
