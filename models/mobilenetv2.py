"""timm's MobileNetV2 on a log-mel picture."""

from collections.abc import Mapping

import bench

from .timm_image import ImageModel

# A pretrained network soon ranks a small validation part perfectly, and then mAP cannot tell epochs apart.
FINE_TUNING = {"epochs": 40, "lr": 2e-3, "select_by": "loss"}
IMAGENET = bench.Weights(
    source="timm/mobilenetv2_100.ra_in1k", files=("model.safetensors",), recipe=FINE_TUNING
)


class MobileNetV2(ImageModel):
    name = "mobilenetv2"
    citation = "M. Sandler et al., MobileNetV2: Inverted Residuals and Linear Bottlenecks, arXiv:1801.04381."
    detection = {"epochs": 30, "select_by": None}

    architecture: str = "mobilenetv2_100"

    def encoder(self, frames: int) -> bench.Encoder:
        encoder = super().encoder(frames)
        encoder.replayable = self.architecture.startswith("mobilenet")
        return encoder

    def public_weights(self) -> Mapping[str, bench.Weights]:
        return {"imagenet": IMAGENET} if self.architecture == "mobilenetv2_100" else {}
