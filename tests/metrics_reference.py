"""The metrics written the slow, obvious way. An event is (clip, label, onset, offset)."""

import math
from statistics import fmean, pstdev


def merge(events):
    joined = []
    for clip, label, onset, offset in sorted(events):
        if joined and joined[-1][:2] == (clip, label) and (onset < joined[-1][3] or onset == joined[-1][2]):
            joined[-1] = (*joined[-1][:3], max(offset, joined[-1][3]))
        else:
            joined.append((clip, label, onset, offset))
    return joined


def segments(events):
    return {
        (clip, label, second)
        for clip, label, onset, offset in events
        for second in range(math.floor(onset), math.ceil(offset))
    }


def matches(reference, detections):
    """The size of a largest matching, by augmenting paths."""
    owners = {}

    def close(true, found):
        slack = max(0.2, 0.2 * (true[3] - true[2]))
        return true[:2] == found[:2] and abs(true[2] - found[2]) <= 0.2 and abs(true[3] - found[3]) <= slack

    def place(true, tried):
        for found in detections:
            if found not in tried and close(true, found):
                tried.add(found)
                if found not in owners or place(owners[found], tried):
                    owners[found] = true
                    return True
        return False

    return sum(place(true, set()) for true in reference)


def of_class(items, label):
    return [item for item in items if item[1] == label]


def f1s(reference, detections, hits):
    """Micro F1, macro F1 and each reference class's F1."""

    def f1(true, found):
        return 2 * hits(true, found) / max(len(true) + len(found), 1)

    labels = {item[1] for item in reference}
    each = {label: f1(of_class(reference, label), of_class(detections, label)) for label in labels}
    return f1(reference, detections), fmean(each.values() or [0]), each


def detection_scores(reference, detections):
    """The overall metrics, and the F1s by class."""
    reference, detections = merge(reference), merge(detections)
    true, found = segments(reference), segments(detections)
    errors = 0
    for place in {item[::2] for item in true | found}:
        missed = sum(item[::2] == place for item in true - found)
        false = sum(item[::2] == place for item in found - true)
        errors += min(missed, false) + max(missed - false, 0) + max(false - missed, 0)
    segment = f1s(true, found, lambda ours, theirs: len(set(ours) & set(theirs)))
    event = f1s(reference, detections, matches)
    overall = {
        "segment_f1_micro": segment[0],
        "segment_f1_macro": segment[1],
        "segment_error_rate": errors / max(len(true), 1),
        "event_f1_micro": event[0],
        "event_f1_macro": event[1],
    }
    return overall, {"segment_f1": segment[2], "event_f1": event[2]}


def covered(event, others):
    """The share of an event that the others in its clip cover."""
    clip, _, onset, offset = event
    overlap = sum(max(min(offset, o[3]) - max(onset, o[2]), 0) for o in others if o[0] == clip)
    return round(overlap / (offset - onset), 9)


def psds(reference, points, durations, criterion, alpha_ct):
    """The score, and each reference class's own."""
    reference, *points = ([e for e in merge(events) if e[3] > e[2]] for events in (reference, *points))
    truths = {label: of_class(reference, label) for label in {event[1] for event in reference}}
    curves = {label: [(0, 0)] for label in truths}
    for point in points:
        for label, true in truths.items():
            right = [found for found in of_class(point, label) if covered(found, true) >= criterion]
            wrong = [found for found in of_class(point, label) if found not in right]
            false = sum(round(found[2], 6) < durations[found[0]] for found in wrong) / sum(durations)
            crossed = [
                sum(covered(found, other) >= 0.3 for found in wrong) / sum(e[3] - e[2] for e in other)
                for other in truths.values()
                if other is not true
            ]
            recall = fmean(covered(event, right) >= criterion for event in true)
            curves[label].append((3600 * (false + alpha_ct * fmean(crossed or [0])), recall))

    def area(curves):
        edges = sorted({min(rate, 100) for curve in curves for rate, _ in curve} | {100})
        total = 0
        for index, left in enumerate(edges[:-1]):
            heights = [max(recall for rate, recall in curve if rate <= left) for curve in curves]
            total += max(fmean(heights) - pstdev(heights), 0) * (edges[index + 1] - left)
        return total / 100

    return area(curves.values()), {label: area([curve]) for label, curve in curves.items()}


def interpolated_aps(truth, scores):
    """11-point and all-point average precision."""
    total, curve = sum(truth), []
    for threshold in sorted(set(scores), reverse=True):
        picked = [true for true, score in zip(truth, scores, strict=True) if score >= threshold]
        curve.append((sum(picked), sum(picked) / len(picked)))
    eleven = fmean(max(p for hits, p in curve if 10 * hits >= tenth * total) for tenth in range(11))
    return eleven, fmean(max(p for hits, p in curve if hits > level) for level in range(total))
