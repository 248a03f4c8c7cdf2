"""Layers that equal torch's own in effect and in their tensors, and run faster on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting


class TimeConv(nn.Conv1d):
    """A 1-D convolution of [batch, channels, 1, time], which unlike 3-D input can be channels-last.

    That layout wins in half precision. In fp32 on a CPU it halves the speed of the backward pass.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(input.device.type):
            return super().forward(input.squeeze(2)).unsqueeze(2)
        weight = self.weight.unsqueeze(2).contiguous(memory_format=torch.channels_last)
        stride, padding, dilation = (1, self.stride[0]), (0, int(self.padding[0])), (1, self.dilation[0])
        return nn.functional.conv2d(input, weight, self.bias, stride, padding, dilation, self.groups)


class WideConv(nn.Conv2d):
    """A padded 3x3 convolution without bias, for many channels on small maps.

    There a CPU's convolution spends more on reordering the weights than on using them, so it becomes
    one matrix product.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        batch, _, rows, columns = input.shape
        is_small = not is_exporting() and batch * rows * columns <= self.out_channels
        if not (is_small and input.is_cpu and self.weight.is_contiguous()):
            return super().forward(input)
        patches = nn.functional.unfold(input, 3, padding=1).transpose(1, 2).flatten(0, 1)
        maps = nn.functional.linear(patches, self.weight.flatten(1), self.bias)
        return maps.view(batch, rows, columns, -1).permute(0, 3, 1, 2).contiguous()


class DepthwiseConv(nn.Conv2d):
    """A 3x3 depthwise convolution padded by 1, whose gradients avoid two slow paths of oneDNN in bf16."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not (input.is_cpu and input.requires_grad and input.dtype == torch.bfloat16):
            return nn.functional.conv2d(input, weight, bias, self.stride, 1, groups=self.groups)
        output: Tensor = _Depthwise.apply(input, weight.to(input.dtype), self.stride[0])
        return output

    @staticmethod
    def fits(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and layer.groups == layer.in_channels == layer.out_channels
            and (layer.kernel_size, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1))
            and (layer.stride[0], layer.bias, layer.padding_mode) == (layer.stride[1], None, "zeros")
        )


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(maps, weight)
        context.stride = stride
        return nn.functional.conv2d(maps, weight, None, stride, 1, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (maps, weight), stride = context.saved_tensors, context.stride
        spread = gradient
        if stride > 1:  # its own takes ten times as long as a plain convolution of the spread-out gradient
            spread = torch.zeros_like(maps)
            spread[:, :, ::stride, ::stride] = gradient
        of_maps = nn.functional.conv2d(spread, weight.flip(2, 3), None, 1, 1, groups=len(weight))
        if maps.shape[2] < 3:  # and twenty times on maps that are lower than the kernel
            maps, gradient = (nn.functional.pad(each, (0, 0, 0, 2)) for each in (maps, spread))
            stride = 1
        shape = [stride] * 2, [1, 1], [1, 1], False, [0, 0], len(weight)
        _, of_weight, _ = torch.ops.aten.convolution_backward(
            gradient, maps, weight, None, *shape, [False, True, False]
        )
        return of_maps, of_weight, None


class ReLU6(nn.ReLU6):
    """In place for real: torch's own copies its input for the backward pass, which the output can serve."""

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = (
            _ClampInPlace.apply(input) if self.inplace and input.requires_grad else super().forward(input)
        )
        return output


class _ClampInPlace(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.mark_dirty(values)
        context.save_for_backward(values.clamp_(0, 6))
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.hardtanh_backward(gradient, context.saved_tensors[0], 0, 6)


class Dropout(nn.Dropout):
    """Dropout that spends a random byte on each value, so `p` is rounded to a 256th on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not input.is_cpu or not 0 < self.p < 0.99:
            return super().forward(input)
        words = torch.empty(input.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        dropped = round(256 * self.p)
        mask = torch.empty_like(input)
        noise = words.view(torch.uint8)[: input.numel()].as_strided(mask.shape, mask.stride())
        return input * mask.copy_(noise).ge_(dropped).mul_(256 / (256 - dropped))
