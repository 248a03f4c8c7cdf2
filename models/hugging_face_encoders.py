"""Each family of transformers' audio models as an encoder, with its processor's arithmetic in torch.

The processors work in numpy, which neither a GPU nor an exported model could run.
"""

from collections.abc import Mapping
from math import ceil
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

import bench

from .depths import at_even_depths


def _require_equal(name: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise ValueError(f"expected {name} = {expected}, got {actual}")


class Transformer(bench.Encoder):
    FRAMES_A_SECOND = 50
    FEATURE_EXTRACTOR: ClassVar[str]  # the name of the transformers class that `outputs` reimplements
    filters: Tensor

    def __init__(self, whole: Any, processor: Any, version: int) -> None:
        super().__init__()
        self.net, self.processor = self.part_of(whole), processor
        config = self.net.config
        self.width = config.hidden_size
        # The recipe does the augmenting, and a skipped layer would be a missing stage.
        config.apply_spec_augment, config.layerdrop = False, 0.0
        for module in self.net.modules():
            if hasattr(module, "layerdrop"):  # copied from the config at construction
                module.layerdrop = 0.0

    @classmethod
    def get_latest_version(cls, config: Any, processor: Any) -> int:
        """Return the last encoder version that changed the results of this `config` and `processor`."""
        return 1

    @classmethod
    def check_config(cls, config: Any, processor: Any) -> None:
        """Raise ValueError if the encoder does not support this `config` with this `processor`."""

    @classmethod
    def front_end(cls, processor: Mapping[str, Any]) -> bench.FrontEnd:
        rate = processor.get("sampling_rate", 16_000)
        return bench.Waveform(rate=rate, hop=rate // cls.FRAMES_A_SECOND)

    def part_of(self, whole: Any) -> Any:
        return whole

    def outputs(self, features: Tensor) -> Any:
        """Of the model's own forward pass, with its hidden states."""
        raise NotImplementedError

    def in_time(self, state: Tensor, frames: int) -> Tensor:
        """A hidden state as [batch, time, bands, channels], without the steps that padding gave."""
        return state[:, :, None]

    def layers(self, outputs: Any) -> list[Tensor]:
        return at_even_depths([*outputs.hidden_states[:-1], outputs.last_hidden_state])

    def stages(self, *features: Tensor) -> list[Tensor]:
        return [self.in_time(state, features[0].shape[1]) for state in self.layers(self.outputs(features[0]))]

    def forward(self, features: Tensor) -> Tensor:
        return self.stages(features)[-1].mean(2)

    def mel_power(self, samples: Tensor, window: int) -> Tensor:
        """[batch, samples] -> [batch, frames, bands], from centred Hann windows."""
        with torch.autocast(samples.device.type, enabled=False):
            power = bench.power_spectra(
                bench.centred(samples, window), torch.hann_window(window), self.processor.hop_length
            )
            return (power @ self.filters).clamp_min(1e-10)


class Wav2Vec2(Transformer):
    """Version 1 ignores the adapter's stride and width, and assumes the default convolution kernels."""

    FEATURE_EXTRACTOR = "Wav2Vec2FeatureExtractor"
    DEFAULT_CENTER = 0.625  # in strides: half of a receptive field of 400 samples, at a stride of 320

    def __init__(self, whole: Any, processor: Any, version: int) -> None:
        super().__init__(whole, processor, version)
        config = whole.config
        frames_per_sample = self.FRAMES_A_SECOND / processor.sampling_rate
        transformer_stride = config.inputs_to_logits_ratio * self.FRAMES_A_SECOND / processor.sampling_rate
        self.stride, self.min_frames = transformer_stride, 10
        self._center, self._last_stage_only = self.DEFAULT_CENTER * self.stride, False
        self._squeeze_factor = getattr(config, "squeeze_factor", 1)
        if version == 1:
            return
        stride, center, receptive_field = self.compute_geometry(config)
        self.stride, self._center = stride * frames_per_sample, center * frames_per_sample
        self.min_frames = max(self.min_frames, ceil((receptive_field + stride) * frames_per_sample))
        if getattr(config, "add_adapter", False):
            self.width = config.output_hidden_size
            # An earlier stage must have the last one's stride over a power of two, and at least one frame.
            adapter_stride = stride // config.inputs_to_logits_ratio
            self._last_stage_only = adapter_stride.bit_count() > 1 or transformer_stride < 1

    @staticmethod
    def compute_geometry(config: Any) -> tuple[int, float, int]:
        """Return the convolutions' stride, first output's center and receptive field, in samples."""
        layers = [(*sizes, 0) for sizes in zip(config.conv_kernel, config.conv_stride, strict=True)]
        if getattr(config, "add_adapter", False):
            layers += [(config.adapter_kernel_size, config.adapter_stride, 1)] * config.num_adapter_layers
        stride, start, receptive_field = 1, 0, 1
        for kernel_size, layer_stride, padding in layers:
            start -= padding * stride
            receptive_field += (kernel_size - 1) * stride
            stride *= layer_stride
        return stride, start + receptive_field / 2, receptive_field

    @classmethod
    def get_latest_version(cls, config: Any, processor: Any) -> int:
        stride, center, _ = cls.compute_geometry(config)
        return 2 if getattr(config, "add_adapter", False) or center != cls.DEFAULT_CENTER * stride else 1

    @property
    def centre(self) -> float:
        return float(self._center)

    def layers(self, outputs: Any) -> list[Tensor]:
        *states, last_state = super().layers(outputs)
        if self._squeeze_factor > 1:  # SEW pools before its transformer, and upsamples only the output
            indices = torch.arange(last_state.shape[1], device=last_state.device) // self._squeeze_factor
            states = [state.index_select(1, indices.clamp_max(state.shape[1] - 1)) for state in states]
        return [last_state] if self._last_stage_only else [*states, last_state]

    def outputs(self, features: Tensor) -> Any:
        samples = features.flatten(1)
        if self.processor.do_normalize:
            samples = samples - samples.mean(1, keepdim=True)
            samples = samples / (samples.square().mean(1, keepdim=True) + 1e-7).sqrt()
        return self.net(samples, output_hidden_states=True)


class Whisper(Transformer):
    FEATURE_EXTRACTOR = "WhisperFeatureExtractor"

    def __init__(self, whole: Any, processor: Any, version: int) -> None:
        super().__init__(whole, processor, version)
        self.max_frames = self.net.config.max_source_positions
        self.register_buffer("filters", torch.tensor(processor.mel_filters).float(), persistent=False)

    @classmethod
    def check_config(cls, config: Any, processor: Any) -> None:
        _require_equal("feature_size", processor.feature_size, config.num_mel_bins)
        _require_equal("hop_length", processor.hop_length, cls.front_end(vars(processor)).hop // 2)
        _require_equal("max_source_positions", config.max_source_positions, processor.nb_max_frames // 2)

    def part_of(self, whole: Any) -> Any:
        return whole.encoder

    def outputs(self, features: Tensor) -> Any:
        samples = features.flatten(1)
        padded = pad(samples, (0, self.processor.n_samples - samples.shape[1]))
        mel = self.mel_power(padded, self.processor.n_fft)[:, :-1].log10()
        mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        return self.net(mel.transpose(1, 2), output_hidden_states=True)

    def in_time(self, state: Tensor, frames: int) -> Tensor:
        return state[:, :frames, None]


class Ast(Transformer):
    FEATURE_EXTRACTOR = "ASTFeatureExtractor"

    def __init__(self, whole: Any, processor: Any, version: int) -> None:
        super().__init__(whole, processor, version)
        config = whole.config
        self.stride, self.min_frames, self.max_frames = (
            config.time_stride,
            config.patch_size,
            config.max_length,
        )
        self.rows = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1

    @classmethod
    def check_config(cls, config: Any, processor: Any) -> None:
        if not isinstance(config.patch_size, int):
            raise ValueError(f"expected an integer patch_size, got {config.patch_size}")
        _require_equal("the feature extractor's num_mel_bins", processor.num_mel_bins, config.num_mel_bins)
        _require_equal("the feature extractor's max_length", processor.max_length, config.max_length)

    @classmethod
    def front_end(cls, processor: Mapping[str, Any]) -> bench.FrontEnd:
        rate = processor.get("sampling_rate", 16_000)
        return bench.KaldiFbank(rate=rate, hop=rate // 100, bands=processor.get("num_mel_bins", 128))

    @property
    def centre(self) -> float:
        return (self.min_frames - 1) / 2

    def outputs(self, features: Tensor) -> Any:
        fbank = pad(features, (0, 0, 0, self.processor.max_length - features.shape[1]))
        if self.processor.do_normalize:
            fbank = (fbank - self.processor.mean) / (2 * self.processor.std)
        return self.net(fbank, output_hidden_states=True)

    def in_time(self, state: Tensor, frames: int) -> Tensor:
        patches = state[:, 2:].reshape(state.shape[0], self.rows, -1, self.width).transpose(1, 2)
        return patches[:, : (frames - self.min_frames) // int(self.stride) + 1]


class Clap(Transformer):
    """HTS-AT stretches 10 s to a fixed length, and folds that into a square.

    The padding mode `repeatpad` appends whole repeats and then zeros, so it needs the clip's exact length.
    A window is longer than its clip (512 frames for 5 s) or a part of it, so version 2 uses `repeat`.
    """

    FRAMES_A_SECOND = 100
    FEATURE_EXTRACTOR = "ClapFeatureExtractor"

    def __init__(self, whole: Any, processor: Any, version: int) -> None:
        super().__init__(whole, processor, version)
        self.padding = "repeat" if version > 1 and processor.padding == "repeatpad" else processor.padding
        self.max_frames = processor.max_length_s * self.FRAMES_A_SECOND
        self.is_fused, config = processor.truncation == "fusion", self.net.config
        self.folds = config.spec_size // config.num_mel_bins
        steps = self.folds * config.spec_size // (config.patch_stride[1] * 2 ** (len(config.depths) - 1))
        self.stride = (self.max_frames + 1) / steps
        self.min_frames = 2 * round(self.stride)
        filters = processor.mel_filters if self.is_fused else processor.mel_filters_slaney
        self.register_buffer("filters", torch.tensor(filters).float(), persistent=False)

    @classmethod
    def get_latest_version(cls, config: Any, processor: Any) -> int:
        return 2 if processor.padding == "repeatpad" else 1

    @classmethod
    def check_config(cls, config: Any, processor: Any) -> None:
        audio = config.audio_config
        _require_equal("feature_size", processor.feature_size, audio.num_mel_bins)
        if not audio.enable_fusion:
            _require_equal("truncation", processor.truncation, "rand_trunc")
        frame_count = processor.nb_max_samples // processor.hop_length + 1
        if frame_count > (max_frame_count := audio.spec_size * (audio.spec_size // audio.num_mel_bins)):
            raise ValueError(f"expected at most {max_frame_count} frames in max_length_s, got {frame_count}")

    def part_of(self, whole: Any) -> Any:
        return getattr(whole, "audio_model", whole)

    def outputs(self, features: Tensor) -> Any:
        samples, wanted = features.flatten(1), self.processor.nb_max_samples
        count, places = samples.shape[1], torch.arange(wanted, device=samples.device)
        filled = {"repeat": wanted, "repeatpad": wanted // count * count}.get(self.padding, count)
        samples = samples.index_select(1, places % count) * (places < filled)
        mel = 10 * self.mel_power(samples, self.processor.fft_window_size).log10()[:, None]
        is_longer = torch.tensor([[False]], device=mel.device)
        return self.net(
            mel.expand(-1, 4 if self.is_fused else 1, -1, -1), is_longer, output_hidden_states=True
        )

    def layers(self, outputs: Any) -> list[Tensor]:
        """Each as [batch, channels, bands, time]. The last two hidden states have the output's stride."""
        unfolded = [
            state.reshape(*state.shape[:2], self.folds, -1, state.shape[3]).transpose(2, 3).flatten(3)
            for state in outputs.hidden_states[1:-2]
        ]
        return [*unfolded, outputs.last_hidden_state]

    def in_time(self, state: Tensor, frames: int) -> Tensor:
        assert self.max_frames
        steps = (frames * state.shape[3] + self.max_frames - 1) // self.max_frames
        return state.permute(0, 3, 2, 1)[:, :steps]


WAVEFORM_MODEL_TYPES = (
    "data2vec-audio",
    "hubert",
    "sew",
    "sew-d",
    "unispeech",
    "unispeech-sat",
    "wav2vec2",
    "wav2vec2-conformer",
    "wavlm",
)
# By `model_type`. Other architectures share these feature extractors, but not the forward pass.
ENCODERS: dict[str, type[Transformer]] = {
    "audio-spectrogram-transformer": Ast,
    "clap": Clap,
    "whisper": Whisper,
    **dict.fromkeys(WAVEFORM_MODEL_TYPES, Wav2Vec2),
}
