from itertools import islice

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import clip_set, event_set, write_sound

import bench
from bench.features.frames import Features, sounding_spans
from bench.training.sampling import Sampler


@given(st.lists(st.integers(1, 600), min_size=2, max_size=70), st.integers(2, 16), st.integers(16, 500))
def test_a_pass_has_each_clip_once_in_batches_near_their_own_length(lengths, batch_size, most):
    lengths, items = np.array(lengths), np.arange(len(lengths))
    sampler = Sampler(
        bench.Recipe(batch_size=batch_size), items, np.ones(len(items)), lengths, 1, most, lengths < 0
    )
    batches = list(islice(sampler.batches(np.random.default_rng(0)), sampler.steps_per_epoch))
    assert sorted(np.concatenate([batch.clips for batch in batches])) == items.tolist()
    for batch in batches:
        assert len(batch.clips) > 1 and 16 <= batch.frames <= most
        assert abs(batch.frames - np.clip(np.median(lengths[batch.clips]), 16, most)) <= 8


@given(st.integers(0, 300), st.integers(1, 300), st.integers(0, 300))
def test_a_trimmed_span_holds_all_the_sound_and_at_least_a_second(before, sounding, after):
    levels = torch.tensor([-80.0] * before + [0.0] * sounding + [-80.0] * after)
    stored = torch.cat([torch.zeros(7), levels, torch.zeros(1)])[:, None]
    firsts, counts = sounding_spans(Features(bench.LogMel(), np.split(stored[:-1].numpy(), [7])), 60)
    assert (firsts[0], counts[0]) == (0, 7)
    assert 0 <= firsts[1] <= before and before + sounding <= firsts[1] + counts[1] <= len(levels)
    assert counts[1] == max(sounding, min(100, len(levels)))


@pytest.mark.parametrize("front_end", [bench.LogMel(), bench.KaldiFbank(), bench.Waveform()], ids=repr)
def test_digital_silence_is_trimmed_and_a_quiet_room_is_not(front_end):
    noise = 0.1 * torch.randn(5 * front_end.rate, generator=torch.Generator().manual_seed(0))
    sounding = (torch.arange(len(noise)) / front_end.rate - 2).abs() < 1
    for room, span in ((0.0, (100, 200)), (0.01, (0, 500))):
        values = front_end(noise * torch.where(sounding, 1, room))
        features = Features(front_end, [values.numpy()])
        assert np.concatenate(sounding_spans(features, 60)) == pytest.approx(span, abs=5)


def test_padding_a_clip_with_zeros_leaves_its_scores_alone(tmp_path):
    tones = clip_set(tmp_path / "tones")
    bench.run(dataset=tones, models="crnn", quick=True, epochs=6, workspace=tmp_path)
    write_sound(tmp_path / "clip.wav", 1.5, [(0, 1.5, "mid")], np.random.default_rng(0))
    samples, rate = soundfile.read(tmp_path / "clip.wav")
    soundfile.write(tmp_path / "padded.wav", np.pad(samples, (2 * rate, 6 * rate)), rate)
    scores = bench.load("crnn", tmp_path).predict([tmp_path / "clip.wav", tmp_path / "padded.wav"])
    assert scores["label"].tolist() == ["mid", "mid"]
    np.testing.assert_allclose(scores.iloc[0, 2:].tolist(), scores.iloc[1, 2:].tolist(), atol=0.05)


def test_timed_events_are_never_trimmed(tmp_path):
    with pytest.raises(bench.InputError, match="would move timed events"):
        bench.run(dataset=event_set(tmp_path), models="crnn", set="crnn.trim_db=60", dry_run=True)


def test_features_on_another_scale_are_not_trimmed():
    class Power(bench.LogMel):
        levels: int = 4

        def __call__(self, samples):
            return 10 ** (super().__call__(samples) / 10)

    class Wider(bench.LogMel):
        bands: int = 80

    stored = torch.tensor([1.0] * 150 + [500.0] * 150 + [0.0])[:, None]
    counts = [sounding_spans(Features(end, [stored[:300].numpy()]), 60)[1][0] for end in (Power(), Wider())]
    assert counts == [300, 150]
