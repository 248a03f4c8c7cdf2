"""Export torch's recurrent layers as ONNX's LSTM, GRU and RNN operators.

torch.export unrolls a recurrent layer to infer its output shape, which fixes the sequence length.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class _Operator(NamedTuple):
    name: str
    gate_order: tuple[int, ...]  # torch's index of each ONNX gate
    attributes: Mapping[str, int] = {}
    activation: str | None = None


_OPERATORS: dict[Callable[..., Any], _Operator] = {
    torch.lstm: _Operator("LSTM", (0, 3, 1, 2)),
    torch.gru: _Operator("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    torch.rnn_tanh: _Operator("RNN", (0,), activation="Tanh"),
    torch.rnn_relu: _Operator("RNN", (0,), activation="Relu"),
}


class OnnxRecurrentLayers(TorchFunctionMode):
    """Within this context, `nn.LSTM`, `nn.GRU`, `nn.RNN` and their subclasses emit ONNX operators."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in _OPERATORS:
            return _emit_layers(_OPERATORS[func], *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


def _emit_layers(
    operator: _Operator,
    sequence: Tensor,
    initial_state: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    layer_count: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> tuple[Tensor, ...]:
    """Return the output sequence and the final states. The arguments after `operator` are `torch.lstm`'s."""
    if not isinstance(has_biases, bool):  # the overload for packed input has its parameters at this position
        raise NotImplementedError(f"{operator.name} with a PackedSequence input is not supported.")
    states = [initial_state] if isinstance(initial_state, Tensor) else list(initial_state)
    if states[0].shape[2] != states[-1].shape[2]:
        raise NotImplementedError("ONNX has no LSTM with proj_size > 0.")
    direction_count, hidden_size = 1 + is_bidirectional, int(states[0].shape[2])
    attributes: dict[str, Any] = {
        **operator.attributes,
        "hidden_size": hidden_size,
        "direction": "bidirectional" if is_bidirectional else "forward",
    }
    if operator.activation:
        attributes["activations"] = [operator.activation] * direction_count

    sequence = sequence.transpose(0, 1) if is_batch_first else sequence
    step_count, batch_size = sequence.shape[:2]
    state_shape = (direction_count, batch_size, hidden_size)
    parameters_per_layer, final_states = len(parameters) // layer_count, []
    for index in range(layer_count):
        layer_parameters = parameters[index * parameters_per_layer : (index + 1) * parameters_per_layer]
        weights = _convert_parameters(layer_parameters, direction_count, operator.gate_order)
        layer_states = [state[index * direction_count : (index + 1) * direction_count] for state in states]
        output, *layer_final_states = torch.onnx.ops.symbolic_multi_out(
            operator.name,
            [sequence, *weights, None, *layer_states],  # None omits `sequence_lens`
            attributes,
            dtypes=[sequence.dtype] * (1 + len(states)),
            shapes=[(step_count, *state_shape), *[state_shape] * len(states)],
        )
        sequence = output.transpose(1, 2).flatten(2)
        final_states.append(layer_final_states)
    sequence = sequence.transpose(0, 1) if is_batch_first else sequence
    return sequence, *(torch.cat(by_layer) for by_layer in zip(*final_states, strict=True))


def _convert_parameters(
    parameters: Sequence[Tensor], direction_count: int, gate_order: Sequence[int]
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Convert one layer's parameters to ONNX's inputs W, R and B."""
    per_direction = len(parameters) // direction_count
    reordered = []
    for index in range(per_direction):
        gates = torch.stack(list(parameters[index::per_direction])).chunk(len(gate_order), 1)
        reordered.append(torch.cat([gates[gate] for gate in gate_order], 1))
    input_weights, hidden_weights, *biases = reordered
    return input_weights, hidden_weights, torch.cat(biases, 1) if biases else None
