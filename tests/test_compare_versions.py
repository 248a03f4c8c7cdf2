"""`bench compare` across two versions of a dataset, against scores computed directly on the common clips."""

import numpy as np
import pytest
from made_up_records import add_run

from bench import api
from bench.errors import InputError
from bench.metrics import ClipScores, Events, FrameScores, TagScores, count_detections
from bench.records.record import StoredEvidence
from bench.records.workspace import Workspace
from bench.report import comparison_text

EARLIER_CLIPS, LATER_CLIPS, COMMON_CLIPS = np.arange(40), np.arange(49, 9, -1), np.arange(10, 40)
CLIP_COUNT, CLIP_SECONDS = 50, 10


def store_version(root, version, task, evidence, clips, classes, has_digests=True):
    """Store one run of crnn, whose test clips have the numbers in `clips`."""
    template = add_run(
        Workspace(root / "templates"), data=version, test=version, classes=tuple(classes)
    ).record
    spec = template.spec.model_copy(update={"task": task})
    data = template.data.model_copy(update={"content": f"{task} {version}"})
    record = template.model_copy(update={"id": spec.run_id(), "spec": spec, "data": data, "ended": version})
    run_directory = Workspace(root).run_folder("toy", record.id)
    record.write(run_directory)
    # With digests, every file has been renamed between the versions.
    filenames = np.array([f"{version * has_digests}/{clip}.wav" for clip in clips])
    digests = clips.astype(str) if has_digests else None
    StoredEvidence(filenames, clips.astype(str), evidence, audio_digests=digests).write(run_directory)


def compare_versions(root, metric=None):
    """Return the JSON and the text of the later version (A) against the earlier one (B)."""
    comparison = api.comparison("crnn", "crnn@previous", None, root, metric)
    return comparison.as_dict(), " ".join(comparison_text(comparison).split())


@pytest.mark.parametrize("has_digests", [True, False])
def test_classifiers_are_scored_on_the_later_labels_of_the_common_classes(tmp_path, has_digests):
    rng = np.random.default_rng(0)
    earlier_scores, later_scores = (rng.dirichlet(np.ones(size), CLIP_COUNT) for size in (3, 4))
    earlier_labels = np.arange(CLIP_COUNT) % 3
    later_labels = earlier_labels + 1  # the new class `a` comes first
    later_labels[[12, 15]], later_labels[13] = 2, 0
    earlier = ClipScores(earlier_labels[EARLIER_CLIPS], earlier_scores[EARLIER_CLIPS])
    later = ClipScores(later_labels[LATER_CLIPS], later_scores[LATER_CLIPS])
    store_version(tmp_path, 1, "clips", earlier, EARLIER_CLIPS, "bcd", has_digests)
    store_version(tmp_path, 2, "clips", later, LATER_CLIPS, "abcd", has_digests)

    clips = COMMON_CLIPS[COMMON_CLIPS != 13]
    renormalized = later_scores[clips, 1:] / later_scores[clips, 1:].sum(axis=1, keepdims=True)
    for metric in ("map", "accuracy"):
        result, text = compare_versions(tmp_path, metric)
        for side, scores in (("a", renormalized), ("b", earlier_scores[clips])):
            expected = ClipScores(later_labels[clips] - 1, scores).metrics()[metric]
            assert result[side]["mean"] == pytest.approx(expected)
    assert result["common"] == {
        "clip_count": 29,
        "only_a_count": 10,
        "only_b_count": 10,
        "relabeled_count": 3,
        "excluded_count": 1,
        "classes": ["b", "c", "d"],
        "excluded_classes": ["a"],
        "labels_from": "a",
        "matched_by": "audio" if has_digests else "filename",
    }
    assert (result["a"]["outdated"], result["b"]["outdated"], result["board_p"]) == (False, True, None)
    assert "29 common test clips" in text and "labels changed: 3" in text and "without a." in text
    reverse = api.compare("crnn@previous", "crnn", workspace=tmp_path, metric="accuracy")
    assert reverse["difference"]["mean"] == pytest.approx(-result["difference"]["mean"])


def test_taggers_are_scored_on_the_later_tags_of_the_common_classes(tmp_path):
    rng = np.random.default_rng(1)
    scores, earlier_truth = rng.random((2, CLIP_COUNT, 3)), rng.random((CLIP_COUNT, 3)) < 0.4
    later_truth = earlier_truth[:, 1:].copy()
    later_truth[[20, 21], 0] ^= True
    earlier = TagScores(
        earlier_truth[EARLIER_CLIPS], scores[0, EARLIER_CLIPS], scores[0, EARLIER_CLIPS] > 0.5
    )
    later = TagScores(later_truth[LATER_CLIPS], scores[1, LATER_CLIPS, 1:], scores[1, LATER_CLIPS, 1:] > 0.5)
    store_version(tmp_path, 1, "tags", earlier, EARLIER_CLIPS, "abc")
    store_version(tmp_path, 2, "tags", later, LATER_CLIPS, "bc")
    for metric in ("map", "f1_micro"):
        result, _ = compare_versions(tmp_path, metric)
        for side, common in zip("ba", scores[:, COMMON_CLIPS, 1:], strict=True):
            expected = TagScores(later_truth[COMMON_CLIPS], common, common > 0.5).metrics()[metric]
            assert result[side]["mean"] == pytest.approx(expected)
    assert (result["common"]["clip_count"], result["common"]["relabeled_count"]) == (30, 2)


def count_frame_detections(onsets, frame_scores, clips, columns):
    """Score `clips` on the classes in `columns`. Each clip has one 2 s event of each class, at `onsets`."""
    starts = onsets[np.ix_(clips, columns)]
    clip, label = np.indices(starts.shape).reshape(2, -1)
    reference = Events(clip, label, starts.ravel(), starts.ravel() + 2)
    frame_onsets = np.tile(np.arange(CLIP_SECONDS, dtype=float), len(clips))
    frames = FrameScores(
        np.repeat(np.arange(len(clips)), CLIP_SECONDS),
        frame_onsets,
        frame_onsets + 1,
        frame_scores[clips][..., columns].reshape(-1, len(columns)),
    )
    durations = np.full(len(clips), CLIP_SECONDS)
    return count_detections(reference, frames.above(0.5), durations, len(columns), frames)


def test_detectors_are_scored_on_the_common_clips_whose_events_are_unchanged(tmp_path):
    rng = np.random.default_rng(2)
    onsets = rng.integers(0, 7, (CLIP_COUNT, 3)).astype(float)
    elapsed = np.arange(CLIP_SECONDS)[:, None] - onsets[:, None]
    scores = 0.4 * ((elapsed >= 0) & (elapsed < 2)) + 0.55 * rng.random((2, *elapsed.shape))
    later_onsets = onsets.copy()
    later_onsets[20, 1] += 1  # keeps the event's length and its number of segments
    earlier = count_frame_detections(onsets, scores[0], EARLIER_CLIPS, [0, 1, 2])
    later = count_frame_detections(later_onsets, scores[1], LATER_CLIPS, [1, 2])
    store_version(tmp_path, 1, "events", earlier, EARLIER_CLIPS, "abc")
    store_version(tmp_path, 2, "events", later, LATER_CLIPS, "bc")
    clips = COMMON_CLIPS[COMMON_CLIPS != 20]
    for metric in ("segment_f1_micro", "event_f1_macro", "psds1", "psds2"):
        result, text = compare_versions(tmp_path, metric)
        for side, frame_scores in zip("ba", scores, strict=True):
            expected = count_frame_detections(onsets, frame_scores, clips, [1, 2]).metrics()[metric]
            assert expected > 0 and result[side]["mean"] == pytest.approx(expected)
    assert (result["common"]["clip_count"], result["common"]["excluded_count"]) == (29, 1)
    assert "They are excluded" in text
    with pytest.raises(InputError, match="segment_error_rate cannot be restricted to the common classes"):
        compare_versions(tmp_path, "segment_error_rate")


@pytest.mark.parametrize(
    ("clips", "classes", "message"),
    [(EARLIER_CLIPS + 100, "ab", "no common test clip"), (EARLIER_CLIPS, "bc", "at least 2 common classes")],
)
def test_versions_with_nothing_in_common_are_refused(tmp_path, clips, classes, message):
    evidence = ClipScores(EARLIER_CLIPS % 2, np.full((40, 2), 0.5))
    store_version(tmp_path, 1, "clips", evidence, EARLIER_CLIPS, "ab")
    store_version(tmp_path, 2, "clips", evidence, clips, classes)
    with pytest.raises(InputError, match=message):
        compare_versions(tmp_path)
