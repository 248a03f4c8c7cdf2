import numpy as np
import pytest
import soundfile
import soxr
import torch
from support import RATE, cli, ranked, records, write_sound
from test_recordings import prepared

import bench
from bench.features.extraction import Extraction
from bench.features.identity import front_ends_of
from bench.files import file_digest
from bench.plugins.registry import Registry
from bench.records.record import Record
from bench.runs.facts import data_facts

# As DESED's tool and archives lay them out: the table, the audio directory, and a clip's name.
LAYOUT = {
    "synthetic": ("synthetic_dataset.csv", "audio/train/synthetic", "{}.wav"),
    "weak": ("metadata/train/weak.tsv", "audio/train/weak", "Yweak_{:06}_0.000_10.000.wav"),
    "validation": (
        "metadata/validation/validation.tsv",
        "audio/validation/validation",
        "Yvalid{:06}_30.000_40.000.wav",
    ),
    "public": ("metadata/eval/public.tsv", "audio/eval/public", "-test{:06}_5_15.wav"),
}


@pytest.fixture
def directory(tmp_path):
    """Ten clips in each subset. One weak and one validation clip are from videos of the public set."""
    rng = np.random.default_rng(0)
    for subset, (table, audio_directory, pattern) in LAYOUT.items():
        names = [pattern.format(number) for number in range(10)]
        if subset in ("weak", "validation"):
            names[0] = f"Y-test{len(subset) % 10:06}_90.000_100.000.wav"
        lines = ["filename\tevent_labels" if subset == "weak" else "filename\tonset\toffset\tevent_label"]
        for number, name in enumerate(names):
            label = ["low", "high"][number % 2]
            write_sound(tmp_path / "desed" / audio_directory / name, 2, [(0.5, 1.5, label)], rng)
            lines.append(f"{name}\tlow,high" if subset == "weak" else f"{name}\t0.5\t1.5\t{label}")
        (tmp_path / "desed" / table).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "desed" / table).write_text("\n".join(lines))
    return tmp_path / "desed"


def delete_clip(directory, subset, number):
    _, audio_directory, pattern = LAYOUT[subset]
    (directory / audio_directory / pattern.format(number)).unlink()


def test_a_run_trains_on_weak_clips_and_counts_the_missing_ones(directory, tmp_path):
    for subset, number in (("weak", 8), ("weak", 9), ("validation", 9)):
        delete_clip(directory, subset, number)
    settings = {"models": "crnn", "epochs": 1, "set": "crnn.filters=4", "workspace": tmp_path}
    (row,) = ranked(bench.run(dataset="desed-dcase", data_dir=directory, **settings))
    (record,) = records(tmp_path).values()
    assert record["data"]["sizes"] == {"train": 17, "validation": 8, "test": 10}
    assert (row["grouping"], row["leaked"]) == ("given", 0)
    assert record["spec"]["front_ends"][0]["lowpass_frequency"] == 7200
    page = (tmp_path / "leaderboards/desed-dcase.md").read_text()
    assert "validation 9 of 10 (1 missing); weak 8 of 10 (2 missing)" in page

    # Prediction filters too: a tone above the limit changes no score.
    samples = soxr.resample(soundfile.read(directory / "audio/train/synthetic/0.wav")[0], RATE, 44100)
    tone = 0.3 * np.sin(2 * np.pi * 10_000 * np.arange(len(samples)) / 44100) * np.hanning(len(samples))
    for name, signal in (("a.wav", samples), ("b.wav", samples + tone)):
        soundfile.write(tmp_path / name, signal, 44100, "FLOAT")
    model = bench.load("crnn", tmp_path)
    plain, with_tone = (
        model.predict(tmp_path / name, scores=True, min_score=0)["score"] for name in ("a.wav", "b.wav")
    )
    np.testing.assert_allclose(plain, with_tone, atol=1e-3)


def test_absent_subsets_and_missing_mixtures_are_refused(directory):
    assert "download_audioset_data" in cli("run", "--dataset", "desed-dcase", "--dry-run", status=2).stderr
    delete_clip(directory, "synthetic", 3)
    with pytest.raises(bench.InputError, match=r"3\.wav: missing"):
        prepared("desed-dcase", data_dir=directory)
    for path in (directory / "audio/train/weak").iterdir():
        path.unlink()
    with pytest.raises(bench.InputError, match=r"no audio of weak\.tsv.*download_audioset_data"):
        prepared("desed-dcase", data_dir=directory)


@pytest.mark.parametrize(
    ("name", "splits", "origin", "expected_part"),
    [
        ("desed-dcase", "official", "AudioSet", "validation"),
        ("desed-dcase", "official", "Freesound", None),
        ("desed-dcase", "5:5", "AudioSet", "test"),
        ("desed", "official", "AudioSet", None),
        ("desed", "8:2", "Freesound", "test"),
    ],
)
def test_pretraining_is_marked_where_it_holds_scored_clips(directory, name, splits, origin, expected_part):
    dataset, corpus, (split,), *_ = prepared(name, data_dir=directory, splits=splits)
    record = Record.model_construct(origins=(origin,), data=data_facts(dataset.card, corpus, split))
    assert (record.overlap_part if record.overlap else None) == expected_part


def test_the_public_videos_are_the_test_groups_of_desed(directory):
    dataset, corpus, (split,), *_ = prepared("desed", data_dir=directory)
    facts, test = data_facts(dataset.card, corpus, split), corpus.clips.iloc[split.test]
    assert (facts.grouping, facts.leaked) == ("given", None)
    assert sorted(test["recording"]) == [f"-test{number:06}" for number in range(10)]


@pytest.mark.parametrize("name", ["panns", "ast", "yamnet", "lstm"])
def test_features_do_not_reveal_the_stored_sample_rate(tmp_path, name):
    samples = 0.1 * np.random.default_rng(0).standard_normal(44100) * np.hanning(44100)
    paths = [tmp_path / "44100.wav", tmp_path / "16000.wav"]
    soundfile.write(paths[0], samples, 44100, "FLOAT")
    # As in the public copies, whose resampler attenuates from 7 kHz and passes nothing above 7.7 kHz.
    soundfile.write(
        paths[1], soxr.resample(soxr.resample(samples, 44100, 15400), 15400, 16000), 16000, "FLOAT"
    )
    model, differences = Registry().build("model", name, {}), []
    for lowpass_frequency in (None, 7200):
        front_ends = front_ends_of(model, bench.Recipe(lowpass_frequency=lowpass_frequency))
        extraction = Extraction(front_ends, tmp_path / str(lowpass_frequency))
        features = extraction.features(paths, list(map(file_digest, paths)))
        pairs = [[torch.tensor(np.asarray(clip))[10:-10] for clip in each.clips] for each in features]
        differences.append(
            max(float((wide - narrow).mean(0).abs().max() / wide.std()) for wide, narrow in pairs)
        )
    assert differences[1] < min(0.01, differences[0] / 10)
