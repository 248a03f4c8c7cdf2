"""Replacements for timm layers that torch.export handles poorly."""

import torch
from timm.layers.conv2d_same import Conv2dSame
from torch import Tensor, nn


class ExportableConv2dSame(Conv2dSame):
    """timm's convolution with TensorFlow's SAME padding, which computes it in integers during export.

    timm's formula triples the symbolic size expression at each stride, and then an export takes minutes.
    """

    def forward(self, x: Tensor) -> Tensor:
        extents = [(size - 1) * step + 1 for size, step in zip(self.kernel_size, self.dilation, strict=True)]
        if not torch.compiler.is_exporting() or min(extents) < max(self.stride):
            output: Tensor = super().forward(x)  # type: ignore[no-untyped-call]
            return output
        padding: list[int] = []
        for size, extent, stride in zip(x.shape[2:], extents, self.stride, strict=True):
            total = (size - 1) // stride * stride + extent - size
            padding = [total // 2, total - total // 2, *padding]
        padded = nn.functional.pad(x, padding)
        return nn.functional.conv2d(
            padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups
        )
