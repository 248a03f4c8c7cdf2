"""How a model is trained. docs/models.md explains each setting."""

from typing import Annotated, Any, Literal

from pydantic import Field

from bench.values import Value

Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=600)]
FRONT_END_SETTINGS = ("sample_rate", "hop_seconds", "window_seconds", "low_frequency", "top_frequency")
SHORTEST_USUAL_EVENT = 0.1  # seconds; a log-mel model's own frames are fine enough down to this
MOVABLE = "Models with a log-mel front end alone can, such as mobilenetv2, crnn and lstm."
_FIRST_SETTINGS = {
    "epochs", "steps", "validate_steps", "patience", "select_by", "batch_size", "balanced", "optimizer", "lr",
    "head_lr_factor", "schedule", "weight_decay", "max_grad_norm", "precision", "loss", "label_smoothing",
    "pooling", "crop_seconds", "score_seconds", "pad_seconds", "shift", "gain_db", "time_mask", "band_mask",
    "mixup", "mixup_share",
}  # fmt: skip


class Recipe(Value):
    """The defaults are the plainest training: Adam at a constant learning rate, with no augmentation."""

    epochs: Count = 30
    steps: Count | None = None  # a number of updates, in place of epochs
    validate_steps: Count = 500  # updates between validations, with `steps`
    least_steps: Annotated[int, Field(ge=0)] = 0  # a small set is gone over several times an epoch for these
    patience: Count | None = None  # validations without a gain that stop the second half of a run
    select_by: str | None = None  # the validation metric that picks the checkpoint
    batch_size: Count = 32
    balanced: bool = False

    optimizer: Literal["adam", "adamw", "amsgrad"] = "adam"
    lr: Annotated[float, Field(gt=0)] = 1e-3
    head_lr_factor: Amount = 1.0
    schedule: str = "constant"  # a plugin's name
    weight_decay: Amount = 0.0
    max_grad_norm: Amount | None = None
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    loss: Literal["ce", "bce"] = "ce"  # for clip labels; detection always uses BCE
    label_smoothing: Share = 0.0
    pooling: Literal["linear-softmax", "attention"] = "linear-softmax"  # of frames, for weak labels

    crop_seconds: Seconds = 10.0
    score_seconds: Seconds | None = None  # the scoring window, where it is longer than the crop
    pad_seconds: Seconds | None = None  # pad every clip with silence to this length
    trim_db: Annotated[float, Field(gt=0)] | None = None  # a clip's ends this far under its peak are silence
    event_seconds: Seconds | None = None  # the typical event's length, where that is short

    # Hertz. Everything above it is removed from the audio before any front end.
    lowpass_frequency: Annotated[float, Field(ge=1000, le=500_000)] | None = None

    # These replace a log-mel front end's own.
    sample_rate: Annotated[int, Field(ge=1000, le=1_000_000)] | None = None
    hop_seconds: Annotated[float, Field(ge=1e-4, le=0.5)] | None = None
    window_seconds: Annotated[float, Field(ge=1e-4, le=1)] | None = None
    low_frequency: Annotated[float, Field(ge=0, le=500_000)] | None = None
    top_frequency: Annotated[float, Field(ge=100, le=500_000)] | None = None

    shift: bool = False
    gain_db: Amount = 0.0
    time_mask: Amount = 0.0  # seconds
    band_mask: Share = 0.0
    mixup: Amount = 0.0  # the Beta distribution's alpha
    mixup_share: Share = 1.0

    def in_spec(self) -> dict[str, Any]:
        """The settings as a run's id covers them. A later one counts once it leaves its default."""
        return self.model_dump(include=_FIRST_SETTINGS) | self.model_dump(exclude_defaults=True)

    @classmethod
    def standard(cls, **changes: object) -> "Recipe":
        """One-cycle AdamW with early stopping and light augmentation, which suits most models."""
        settings = {
            "batch_size": 16,
            "optimizer": "adamw",
            "schedule": "one-cycle",
            "weight_decay": 0.05,
            "patience": 10,
            "label_smoothing": 0.1,
            "trim_db": 60.0,
            "shift": True,
            "gain_db": 6.0,
            "time_mask": 0.3,
            "band_mask": 0.15,
        }
        return cls.parse(settings | changes, "recipe setting")
