"""Convert a module from audio to scores into an ONNX graph with a dynamic batch size and sample count.

The window count and window size depend on the sample count through rounding and clamping. As expressions of
it they make torch.export slow, and as data-dependent sizes they fail in any layer that compares a size. So
each result of `to_dimension` is exported as the length of a placeholder input, and the tensor that it came
from as an extra output. The ONNX graph then connects each such output to its placeholder.
"""

import operator
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18, optimizer
from torch import Tensor, nn
from torch.export import Dim

from bench.features.dimensions import override_dimensions
from bench.inference.recurrent_layers import OnnxRecurrentLayers

OPSET, IR_VERSION = 18, 8  # the lowest IR version for this opset, so that older runtimes load the file
MAX_FOLDED_ELEMENTS = 8192  # larger constants stay as operations, which keeps the file small
MIN_EXAMPLE_SIZE = 2  # torch.export treats a dimension whose example size is 0 or 1 as a constant


class _WithPlaceholders(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, audio: Tensor, placeholders: list[Tensor]) -> list[Tensor]:
        """Return the scores, followed by the shape that each placeholder must have."""
        shapes: list[Tensor] = []

        def get_placeholder_length(value: Tensor) -> int:
            shapes.append(value.reshape(1))
            return placeholders[len(shapes) - 1].shape[0]

        with override_dimensions(get_placeholder_length), OnnxRecurrentLayers():
            scores = self.model(audio)
        return [scores, *shapes]


@torch.no_grad()
def build_graph(model: nn.Module, example: Tensor, check_inputs: Sequence[Tensor]) -> onnx.ModelProto:
    """Export `model` with the input `audio` and the output `scores`.

    Args:
        model: Maps [batch, samples] to [batch, classes] or [batch, cells, classes].
        example: The input to trace, with a batch size of at least 2.
        check_inputs: Inputs of other lengths. A dimension that the model fixes must be equal for all of them.

    Raises:
        ValueError: The model fixes a dimension that depends on the input length.
    """
    # This eager pass also fills caches, such as the mel filters', which would otherwise keep fake tensors.
    dimensions, scores = _record_dimensions(model, example)
    graph_model = _convert(model, example, dimensions)
    graph = graph_model.graph
    _check_fixed_dimensions(model, graph.inputs[1:], check_inputs)
    _connect_placeholders(graph)
    _clean_up(graph_model)
    graph.inputs[0].shape = ir.Shape(["batch", "samples"])
    graph.outputs[0].shape = ir.Shape([*["batch", "cells"][: scores.ndim - 1], scores.shape[-1]])
    graph_model.ir_version = IR_VERSION
    return ir.to_proto(graph_model)


def _convert(model: nn.Module, example: Tensor, dimensions: Sequence[int]) -> ir.Model:
    placeholders = [torch.zeros(max(size, MIN_EXAMPLE_SIZE)) for size in dimensions]
    with _defer_stderr(), warnings.catch_warnings():
        # torch's recurrent layers rebuild this list of their own parameters when export substitutes them.
        warnings.filterwarnings("ignore", r"The tensor attributes? \S+\._flat_weights\[", UserWarning)
        # torch 2.11 triggers its own deprecation when it copies the exported program.
        warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)`", FutureWarning)
        program = torch.export.export(
            _WithPlaceholders(model).eval(),
            (example, placeholders),
            dynamic_shapes=({0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, [{0: Dim.AUTO}] * len(placeholders)),
            strict=False,
        )
        converted = torch.onnx.export(
            program,
            dynamo=True,
            input_names=["audio"],
            output_names=["scores"],
            opset_version=OPSET,
            custom_translation_table={
                operator.floordiv: _floor_divide,
                torch.ops.aten.remainder.Scalar: _compute_remainder,
            },
            optimize=False,  # its rewrite rules remove `+ 1e-8` as an addition of zero
            verbose=False,
        )
    assert converted is not None
    return converted.model


@contextmanager
def _defer_stderr() -> Iterator[None]:
    """Write the context's standard error after it succeeds, or attach that text to its exception.

    When torch.export fails, it prints hundreds of lines of the partial graph.
    """
    buffer = StringIO()
    try:
        with redirect_stderr(buffer):
            yield
    except Exception as error:
        error.add_note(buffer.getvalue())
        raise
    sys.stderr.write(buffer.getvalue())


def _record_dimensions(model: nn.Module, audio: Tensor) -> tuple[list[int], Tensor]:
    """Run `model` eagerly, and return the result of each `to_dimension` call and the scores."""
    dimensions = []

    def record_dimension(value: Tensor) -> int:
        dimensions.append(int(value))
        return dimensions[-1]

    with override_dimensions(record_dimension):
        scores = model(audio)
    return dimensions, scores


def _check_fixed_dimensions(
    model: nn.Module, placeholders: Sequence[ir.Value], check_inputs: Sequence[Tensor]
) -> None:
    """Raise ValueError if torch.export made a constant of a dimension that varies with the input length."""
    sizes = [str(placeholder.shape[0]) if placeholder.shape else "" for placeholder in placeholders]
    if not any(size.isdigit() for size in sizes):
        return
    for audio in check_inputs:
        for size, expected in zip(sizes, _record_dimensions(model, audio)[0], strict=True):
            if size.isdigit() and int(size) != expected:
                raise ValueError(
                    f"the model fixes a dimension at {size}, but {audio.shape[1]} samples need {expected}"
                )


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    """Translate `//` on sizes. The default translation truncates, which is wrong for `-(-size // 2)`."""
    return opset18.Div(opset18.Sub(dividend, opset18.Mod(dividend, divisor)), divisor)


def _compute_remainder(dividend: Any, divisor: Any) -> Any:
    """Translate `tensor % number`. The default translation fails where the number is a symbolic size."""
    if not isinstance(divisor, ir.Value):
        constant: Any = ir.tensor(divisor, dtype=dividend.dtype)
        divisor = opset18.Constant(value=constant)
    divisor = opset18.Cast(divisor, to=dividend.dtype)
    if dividend.dtype.is_integer():
        return opset18.Mod(dividend, divisor)
    return opset18.Sub(dividend, opset18.Mul(opset18.Floor(opset18.Div(dividend, divisor)), divisor))


def _connect_placeholders(graph: ir.Graph) -> None:
    for placeholder, shape in zip(graph.inputs[1:], graph.outputs[1:], strict=True):
        node = ir.node("ConstantOfShape", [shape])
        graph.append(node)
        placeholder.replace_all_uses_with(node.outputs[0])
    del graph.inputs[1:], graph.outputs[1:]
    graph.sort()


def _clean_up(model: ir.Model) -> None:
    """Fold small constants, and remove unused nodes, duplicates and stack traces, which contain paths."""
    # torch infers shapes under assumptions that short inputs violate, such as sizes of at least 2.
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = None
    optimizer.inline(model)
    optimizer.fold_constants(
        model,
        onnx_shape_inference=True,
        output_size_limit=MAX_FOLDED_ELEMENTS,
        # The pass cannot fold a Split, and logs a warning for each one that it tries.
        should_fold=lambda node: False if node.op_type == "Split" else None,
    )
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.ClearMetadataAndDocStringPass(),
        passes.NameFixPass(),
    )(model)
    for value in ir.convenience.create_value_mapping(model.graph).values():
        value.metadata_props.clear()
        if value.producer() is not None and not value.is_graph_output():
            value.shape = value.type = None
