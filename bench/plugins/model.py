"""What a model plugin gives: front ends, an encoder, weights and a recipe."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from bench.errors import RunError, listed
from bench.plugins.checkpoints import read_tensors
from bench.plugins.front_ends import FrontEnd
from bench.plugins.recipe import Recipe
from bench.plugins.weights import Weights
from bench.values import Value


class Encoder(nn.Module):
    """Features to embeddings. The harness adds the clip head or the frame head."""

    width: int  # values in an embedding
    stride: float = 1  # feature frames from one embedding to the next
    min_frames: int = 1  # shorter clips are repeated up to this length
    max_frames: int | None = None  # longer ones are cut into several windows
    channels_last_in_fp32: bool = True  # in half precision, the harness chooses the layout
    # Whether the shapes alone decide what a training pass does, so that a CUDA graph can replay it.
    replayable: bool = False

    @property
    def centre(self) -> float:
        """The feature frame on which the first embedding is centred. The default suits pooling."""
        return (self.stride - 1) / 2

    def clip(self, *features: Tensor) -> Tensor:
        """One embedding a clip: [batch, width]. `forward` gives [batch, time, width].

        Both take a tensor [batch, frames, values] for each front end.
        """
        frames: Tensor = self(*features)
        return frames.mean(1)

    def stages(self, *features: Tensor) -> list[Tensor]:
        """What probes and short-event detectors read: a few layers' outputs, [batch, time, bands, channels].

        The last has the encoder's `stride`, and each other that stride over a power of two.
        """
        return [self(*features)[:, :, None]]

    def load_pretrained(self, tensors: Mapping[str, Tensor], optional: Collection[str] = ()) -> None:
        """Take this encoder's tensors from a checkpoint, which must hold all but the `optional` ones."""
        own = self.state_dict()
        # A run's own weights.safetensors has the prefix, and serves as pretraining too.
        found = {key.removeprefix("encoder."): tensor for key, tensor in tensors.items()} | dict(tensors)
        needed = [key for key in own if key not in optional and not key.endswith("num_batches_tracked")]
        if unfit := [key for key in needed if key not in found or found[key].shape != own[key].shape]:
            raise RunError(f"The weights do not fit the model. Missing or of another shape: {listed(unfit)}.")
        self.load_state_dict({key: found.get(key, tensor) for key, tensor in own.items()})

    def added_parameters(self) -> Iterable[nn.Parameter]:
        """Those that no pretrained weights fill, which learn at the head's learning rate."""
        return ()

    def prepare_for_scoring(self) -> None:
        """Called once training is over, for changes that make scoring faster."""


class Model(Value):
    """A model plugin. Its fields are its options, which `--set NAME.OPTION=VALUE` changes."""

    name: ClassVar[str]
    version: ClassVar[str] = "1"  # raise it when the same options would give another result
    citation: ClassVar[str] = ""
    in_all: ClassVar[bool] = True  # whether `--models all` includes it
    variant: ClassVar[str] = ""  # the option that `NAME/VALUE` sets
    recipe: ClassVar[Recipe] = Recipe.standard()
    detection: ClassVar[Mapping[str, Any]] = {}  # what detection changes in the recipe
    quick: ClassVar[Mapping[str, Any]] = {"epochs": 5}  # options and recipe under `--quick`
    least_steps: ClassVar[int] = 300  # updates that its own recipe takes on a set too small to give them
    trainable: ClassVar[bool] = True  # False where the encoder has no weights, and so is always probed
    heavy: ClassVar[bool] = False  # whether one run keeps many cores busy, and takes gigabytes
    from_checkpoint: ClassVar[bool] = False  # whether its layers are known only from its weights' files

    @classmethod
    def from_stored_options(cls, options: Mapping[str, Any]) -> Self:
        """Rebuild the model from a run's `options`. Override it to fill options that older runs lack."""
        return cls.parse(options, f"{cls.name} setting")

    def with_checkpoint(self, path: Path) -> Self:
        """The model that those files describe, where `from_checkpoint` is set."""
        return self

    def front_ends(self) -> tuple[FrontEnd, ...]:
        """One or more, with equally many frames a second."""
        raise NotImplementedError

    def encoder(self, frames: int) -> Encoder:
        """A new encoder, for input of at most `frames` frames."""
        raise NotImplementedError

    def public_weights(self) -> Mapping[str, Weights]:
        """By kind (`audioset`, `imagenet`), the best first."""
        return {}

    def load(self, encoder: Encoder, path: Path) -> None:
        """Put the pretrained weights at `path` into `encoder`."""
        encoder.load_pretrained(read_tensors(path))
