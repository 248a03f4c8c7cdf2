"""What the training loop does, and that test labels have no say in it."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from support import PITCHES, TINY, clip_set, event_set, records, tag_set, trainer_for

import bench
from bench.devices.device import Device
from bench.metrics import Events, Scoring
from bench.tasks.events.decoding import decode_events, tuned_decoding
from bench.tasks.events.timing import Timing
from bench.training.augmentation import augment

FRONT_ENDS = (bench.LogMel(), bench.Waveform())


def augmented(**recipe):
    """Before and after, for a batch with a spectral and a raw front end, and a class a clip."""
    before = [torch.randn(32, 200, width, generator=torch.Generator().manual_seed(0)) for width in (40, 8)]
    rng, cpu = np.random.default_rng(0), Device.open("cpu")
    return before, *augment(list(before), torch.eye(32), FRONT_ENDS, bench.Recipe(**recipe), rng, cpu)


def test_the_plain_recipe_changes_nothing():
    before, after, targets = augmented()
    assert all(map(torch.equal, [*before, torch.eye(32)], [*after, targets]))


def test_gain_is_one_level_for_all_of_a_clips_front_ends():
    (mel, samples), (louder_mel, louder_samples), _ = augmented(gain_db=6)
    decibels = (louder_mel - mel).mean((1, 2), keepdim=True)
    assert 4 < decibels.abs().max() <= 6 and decibels.min() < 0
    torch.testing.assert_close(louder_mel, mel + decibels)
    torch.testing.assert_close(louder_samples, samples * 10 ** (decibels / 20))


def test_mixup_mixes_targets_as_it_does_features():
    before, after, targets = augmented(mixup=1, mixup_share=0.5)
    assert 8 < (targets.diag() < 1).sum() < 24 and targets.diag().min() >= 0.5
    for old, new in zip(before, after, strict=True):
        torch.testing.assert_close(new, torch.einsum("ab,btv->atv", targets, old))


def test_a_time_mask_hides_one_short_stretch_of_every_front_end():
    before, after, _ = augmented(time_mask=0.3)
    mel, samples = ((old != new).any(2) for old, new in zip(before, after, strict=True))
    assert torch.equal(mel, samples) and 20 < mel.sum(1).max() <= 30
    assert (mel.int().diff(dim=1) == 1).sum(1).max() == 1


def test_a_band_mask_spares_samples():
    (mel, samples), (masked, same), _ = augmented(band_mask=0.25)
    assert 6 < (mel != masked).any(1).sum(1).max() <= 10 and torch.equal(samples, same)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return event_set(tmp_path_factory.mktemp("events"), 12, 1.5)


SCORES, TARGETS = np.array([0.8, 0.5, 0.1, 0.2]), np.array([1.0, 0, 0, 0])
FRAME_LOSS = -np.log([0.8, 0.5, 0.9, 0.8]).mean()
CLIP_LOSS = -np.log((SCORES**2).sum() / SCORES.sum())


@pytest.mark.parametrize(
    ("regime", "pooling", "expected"),
    [
        ("strong", "linear-softmax", FRAME_LOSS),
        ("segmented", "linear-softmax", FRAME_LOSS),
        ("weak", "linear-softmax", CLIP_LOSS),
        ("weak", "attention", -np.log(SCORES @ [0.4, 0.2, 0.2, 0.2])),
        ("point-masked", "linear-softmax", 0.8 * CLIP_LOSS - 0.2 * np.log(0.8) / 4),
    ],
)
def test_each_regimes_loss(events, regime, pooling, expected):
    given = {"dataset": events, "models": "tiny", "plugin": [TINY], "labels": regime}
    objective = trainer_for(**given, set={"tiny.pooling": pooling}).objective
    logits, attention = torch.tensor(SCORES).logit(), torch.tensor([2.0, 1, 1, 1]).log()
    output = torch.stack([logits, logits, attention, attention], 1)[None].float()
    targets = torch.tensor(TARGETS).float()[None, :, None].expand(1, 4, 2)
    losses = torch.tensor([objective.regime.clip_share(), objective.regime.marked_only]).expand(1, 4, 2)
    assert objective.loss(output, torch.cat([targets, losses], 2)).item() == pytest.approx(expected, rel=1e-5)


def test_validation_finds_a_quiet_classs_threshold_and_a_flickering_ones_filter():
    cells = np.full((250, 3), 0.01, np.float32)
    cells[50:100, 0], cells[100:200, 1] = 0.13, 0.9
    cells[110:190:10, 1] = 0.01
    reference = Events(np.repeat(np.arange(9), 2), [0, 1] * 9, [2, 4] * 9, [4, 8] * 9)
    decoding = tuned_decoding([cells] * 9, reference, np.full(9, 10.0), Timing(None), Scoring())
    assert decoding == ((0.1,) * 3, (5,) * 3)
    found = decode_events([cells], np.array([10.0]), decoding, Timing(None))
    assert (found.onset.tolist(), found.offset.tolist()) == ([2, 4], [4, 8])


@pytest.mark.parametrize(("peak", "patience", "epochs"), [(2, 3, 13), (12, 3, 15), (2, "none", 20)])
def test_patience_counts_from_half_way_and_the_best_weights_are_kept(tmp_path, peak, patience, epochs):
    given = {"dataset": clip_set(tmp_path / "tones", 3), "models": "tiny", "plugin": [TINY], "epochs": 20}
    trainer, heads = trainer_for(**given, set={"tiny.patience": patience}), []

    def validate():
        heads.append(trainer.network.head.weight.detach().clone())
        return {"loss": 1.0, "map": -abs(len(heads) - peak)}

    trainer.objective.validate = validate
    history = trainer.fit(tmp_path / "checkpoint.pt", lambda *_: None)
    assert (len(history.curves), history.best_epoch) == (epochs, peak)
    assert torch.equal(trainer.network.head.weight, heads[peak - 1])


@pytest.mark.parametrize("balanced", [False, True])
def test_balanced_sampling_draws_a_rare_class_as_often_as_any(tmp_path, balanced):
    tones = clip_set(tmp_path, 20, 1)
    for path in sorted(tones.glob("low/*"))[4:]:
        path.unlink()
    trainer = trainer_for(dataset=tones, models="tiny", plugin=[TINY], set={"tiny.balanced": balanced})
    batches = islice(trainer.sampler.batches(np.random.default_rng(0)), 400)
    shares = torch.cat([trainer.objective.targets(batch) for batch in batches]).mean(0)
    assert shares[1] == (pytest.approx(1 / 3, abs=0.03) if balanced else pytest.approx(0.09, abs=0.04))


def labelled(task, folder):
    if task == "events":
        return pd.read_csv(event_set(folder, 30, 2.0), sep="\t")
    if task == "tags":
        return pd.DataFrame(
            [(name, ",".join(tags)) for name, tags in tag_set(folder, 30).items()],
            columns=["filename", "label"],
        )
    paths = bench.find_audio(clip_set(folder, 10, 1, noise=0.4))
    return pd.DataFrame({"filename": paths, "label": [path.parent.name for path in paths]})


@pytest.mark.parametrize("task", ["clips", "tags", "events"])
def test_scrambled_test_labels_change_no_curve_weight_or_threshold(tmp_path, task):
    table = labelled(task, tmp_path)
    table["split"] = np.resize(["train", "test", "train", "validation", "train"], len(table))
    is_test, label = table["split"] == "test", "event_label" if task == "events" else "label"
    runs = []
    for workspace in (tmp_path / "true", tmp_path / "scrambled"):
        table.to_csv(tmp_path / "set.csv", index=False)
        bench.run(
            dataset=tmp_path / "set.csv", models="tiny", plugin=TINY, lr="0.03,0.003", workspace=workspace
        )
        by_rate = sorted(records(workspace).values(), key=lambda record: record["spec"]["recipe"]["lr"])
        runs.append(
            [
                (record, (workspace / "runs/set" / record["id"] / "weights.safetensors").read_bytes())
                for record in by_rate
            ]
        )
        others = {"low": "high", "high": "low", "mid": "low"}
        table.loc[is_test, label] = table.loc[is_test, label].str.replace(
            "|".join(PITCHES), lambda m, o=others: o[m[0]], regex=True
        )
    for (true, weights), (scrambled, same_weights) in zip(*runs, strict=True):
        assert true["outcome"]["metrics"] != scrambled["outcome"]["metrics"]
        assert true["curves"] == scrambled["curves"] and weights == same_weights
        for key in ("validation", "best_epoch", "thresholds", "median_cells"):
            assert true["outcome"][key] == scrambled["outcome"][key]
    assert len({bench.leaderboard(workspace=tmp_path / name)[0]["lr"] for name in ("true", "scrambled")}) == 1
