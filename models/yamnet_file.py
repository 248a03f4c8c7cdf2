"""The weights in the 8-bit TensorFlow Lite file that YAMNet's authors published, as floats."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

MEL_FILTERS, CONVOLUTIONS, CLASSIFIER = 10, range(16, 43), 44  # the file's operators


def read_tflite(path: Path) -> dict[str, Tensor]:
    """`layers.N.*` in torch's layout, `classifier.*` for AudioSet's 521 classes, and `mel_filters`."""
    import tflite

    model = tflite.Model.GetRootAsModel(path.read_bytes(), 0)
    graph = model.Subgraphs(0)
    kinds = {tflite.TensorType.INT8: "i1", tflite.TensorType.INT32: "<i4", tflite.TensorType.FLOAT32: "<f4"}

    def operand(operator: int, number: int) -> Tensor:
        """Each output channel has a scale of its own, and no zero point."""
        tensor = graph.Tensors(graph.Operators(operator).Inputs(number))
        stored = model.Buffers(tensor.Buffer()).DataAsNumpy().view(kinds[tensor.Type()])
        values, scaling = stored.astype(np.float32).reshape(tensor.ShapeAsNumpy()), tensor.Quantization()
        if scaling and scaling.ScaleLength():
            axis = min(scaling.QuantizedDimension(), values.ndim - 1)
            values = np.moveaxis(np.moveaxis(values, axis, -1) * scaling.ScaleAsNumpy(), -1, axis)
        return torch.from_numpy(values)

    tensors = {"classifier.weight": operand(CLASSIFIER, 1), "classifier.bias": operand(CLASSIFIER, 2)}
    for number, operator in enumerate(CONVOLUTIONS):
        weight, is_depthwise = operand(operator, 1), number % 2
        tensors[f"layers.{number}.weight"] = weight.permute((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
        tensors[f"layers.{number}.bias"] = operand(operator, 2)
    return tensors | {"mel_filters": operand(MEL_FILTERS, 1).T}
