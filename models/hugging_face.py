"""The audio encoders that are native in transformers: `hf/openai/whisper-tiny`. No remote code is run."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr

import bench

from .hugging_face_encoders import ENCODERS, Transformer, Wav2Vec2

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# The first that exists is hashed into the run's id, so new names go last.
WEIGHTS_FILES = (
    "model.safetensors",
    "pytorch_model.bin",
    "model.safetensors.index.json",
    "pytorch_model.bin.index.json",
)
FILES = ("config.json", "|".join(PROCESSOR_FILES), "|".join(WEIGHTS_FILES))
LOAD_OPTIONS: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
# By architecture and repository: the training audio as its authors state it, and its origins.
TRAINED_ON = {
    r"^clap ": ("LAION-Audio-630K and AudioSet", ("Freesound", "AudioSet")),
    r"audioset|^audio-spectrogram-transformer mit/": ("AudioSet", ("AudioSet",)),
    r"^whisper ": ("web speech", ()),
    r"960h?$|100h$|/(wav2vec2|hubert|wavlm)-base$": ("LibriSpeech", ()),
}


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise bench.InputError(f"The configuration in {path} is damaged ({error}).") from None


def read_model_type(directory: Path, repository: str) -> str:
    """Return the `model_type` of the checkpoint in `directory`, or raise InputError if it is unsupported."""
    from transformers import CONFIG_MAPPING

    config = read_json(directory / "config.json")
    model_type = str(config.get("model_type", ""))
    if "auto_map" in config or model_type not in CONFIG_MAPPING:
        raise bench.InputError(f"{repository} needs code of its own, which soundbench does not run.")
    if model_type not in ENCODERS:
        raise bench.InputError(
            f"{repository} is a {model_type} model, and soundbench has no encoder for that architecture. "
            f"Supported values of model_type: {', '.join(ENCODERS)}."
        )
    if config.get("quantization_config"):
        raise bench.InputError(f"{repository} has a quantization_config: expected floating-point weights.")
    return model_type


class AudioModelWeights(bench.Weights):
    def fetch(self, offline: bool = False) -> Path:
        """Check the architecture first: an unsupported model's weights can take many gigabytes."""
        config_only = bench.Weights(source=self.source, files=FILES[:1], revision=self.revision)
        read_model_type(config_only.fetch(offline), self.source)
        return super().fetch(offline)


class HuggingFace(bench.Model):
    name = "hf"
    variant = "repository"
    in_all, heavy, from_checkpoint = False, True, True
    citation = "T. Wolf et al., Transformers: State-of-the-Art Natural Language Processing, arXiv:1910.03771."
    recipe = bench.Recipe.standard(
        epochs=15,
        lr=5e-5,
        head_lr_factor=20.0,
        batch_size=8,
        max_grad_norm=1.0,
        crop_seconds=5,
        score_seconds=10,
    )

    repository: str
    revision: str | None = None  # by default the one in the hub's cache, or else the latest
    # Default: the latest. It enters the run's id only for a checkpoint whose results a version has changed.
    encoder_version: Annotated[int | None, Field(ge=1, le=2, exclude_if=lambda value: value is None)] = None

    _folder: Path | None = PrivateAttr(None)
    _kind: str = PrivateAttr("")
    _processor: dict[str, Any] = PrivateAttr({})

    @classmethod
    def from_stored_options(cls, options: Mapping[str, Any]) -> Self:
        return super().from_stored_options({"encoder_version": 1, **options})

    def with_checkpoint(self, path: Path) -> Self:
        files = bench.Weights(source=self.repository, files=FILES).files_at(path)[: len(FILES)]
        if len(files) < len(FILES) or not all(file.is_file() for file in files):
            raise bench.InputError(
                f"{path} is no checkpoint of an audio model. That is a folder with "
                f"{', '.join(FILES).replace('|', ' or ')}."
            )
        model, processor = self.model_copy(), read_json(files[1])
        model._folder, model._kind = path, read_model_type(path, self.repository)
        model._processor = processor.get("feature_extractor") or processor.get("audio_processor") or processor
        # Older checkpoints leave the processor's class to the architecture.
        expected = model._family.FEATURE_EXTRACTOR
        if (actual := model._processor.get("feature_extractor_type", expected)) != expected:
            raise bench.InputError(
                f"{self.repository} is a {model._kind} model: expected a {expected}, got a {actual}."
            )
        bench.check_checkpoint(path)
        if self.encoder_version is None and (version := model._resolve_encoder_version(path)) > 1:
            return model.model_copy(update={"encoder_version": version})
        return model

    def _resolve_encoder_version(self, directory: Path) -> int:
        """Validate the configuration in `directory`, and return the latest encoder version for it."""
        from huggingface_hub.errors import StrictDataclassError
        from transformers import AutoConfig, AutoFeatureExtractor

        try:
            config = AutoConfig.from_pretrained(directory, **LOAD_OPTIONS)
            processor = AutoFeatureExtractor.from_pretrained(directory, **LOAD_OPTIONS)
            self._family.check_config(config, processor)
        except (ValueError, TypeError, OSError, StrictDataclassError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise bench.InputError(f"{self.repository} has an unsupported configuration: {cause}.") from None
        return self._family.get_latest_version(config, processor)

    @property
    def _family(self) -> type[Transformer]:
        return ENCODERS.get(self._kind, Wav2Vec2)

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (self._family.front_end(self._processor),)

    def encoder(self, frames: int) -> bench.Encoder:
        from transformers import AutoFeatureExtractor, AutoModel, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        whole, report = AutoModel.from_pretrained(
            self._folder, dtype="float32", output_loading_info=True, **LOAD_OPTIONS
        )
        processor = AutoFeatureExtractor.from_pretrained(self._folder, **LOAD_OPTIONS)
        encoder = self._family(whole, processor, self.encoder_version or 1)
        used = {id(parameter) for parameter in encoder.parameters()}
        lacking = [
            key
            for key, parameter in whole.named_parameters()
            if key in report["missing_keys"] and id(parameter) in used and "masked_spec_embed" not in key
        ]
        if lacking:
            raise bench.InputError(
                f"The checkpoint of {self.repository} lacks {len(lacking)} tensors, such as {lacking[0]}."
            )
        return encoder

    def public_weights(self) -> Mapping[str, bench.Weights]:
        about = f"{self._kind} {self.repository.lower()}"
        data, origins = next(
            (found for pattern, found in TRAINED_ON.items() if re.search(pattern, about)), ("not stated", ())
        )
        weights = AudioModelWeights(
            source=self.repository, files=FILES, revision=self.revision, trained_on=data, origins=origins
        )
        return {"hub": weights}

    def load(self, encoder: bench.Encoder, path: Path) -> None:
        """The encoder was built from these very files."""
