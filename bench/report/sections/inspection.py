"""What a row gets wrong, for a terminal and for a board."""

from collections.abc import Iterator, Sequence
from typing import Any

from bench.board.inspection import Inspection
from bench.metrics.operating import Wanted
from bench.report.cells import number, with_bounds
from bench.report.document import Block, Bullets, Heading, Line, Paragraph, Tabular, tabular
from bench.report.formats.terminal import to_text
from bench.report.sections.notes import caveats

MOST_LISTED, MOST_CLASSES = 10, 60
MISTAKES = "The most confident mistakes"
SUSPECTS = (
    "Labels to listen to again, where a model that never trained on the clip prefers another class by that "
    "much"
)


def inspection_text(found: Inspection, wanted: Wanted | None) -> str:
    return to_text(standalone(found, wanted))


def standalone(found: Inspection, wanted: Wanted | None, level: int = 3) -> list[Block]:
    """With the caveats that a board states once, under its table."""
    stated = caveats(found.table, [found.row])
    return [*inspection(found, wanted, level), *[Bullets(stated)] * bool(stated)]


def inspection(found: Inspection, wanted: Wanted | None = None, level: int = 3) -> Iterator[Block]:
    row, spec = found.row, found.run.record.spec
    yield Heading(f"What {row.name} gets wrong", level)
    seed = f", seed {spec.seed}" * (len(row.seeds) > 1)
    classes = sorted(
        found.classes.items(), key=lambda pair: 2 if pair[1]["recall"] is None else pair[1]["f1"]
    )
    cut = f" The {MOST_CLASSES} of {len(classes):,} with the lowest F1." * (len(classes) > MOST_CLASSES)
    unit = found.table.task.counted_in
    yield Paragraph(
        f"{spec.dataset}, {found.table.title[0].lower()}{found.table.title[1:]}{seed}. By class, the worst "
        f"first, counting {unit}, with 95% intervals over recordings.{cut}"
    )
    yield tabular([_class_line(name, line) for name, line in classes[:MOST_CLASSES]])
    if found.confusions:
        yield Paragraph(f"The commonest confusions{_of(found.confusions)}:")
        yield tabular([_confusion_line(line) for line in found.confusions[:MOST_LISTED]])
    for title, lines in ((MISTAKES, found.mistakes), (SUSPECTS, found.suspects)):
        if lines:
            yield Paragraph(f"{title}{_of(lines)}:")
            yield _clips(lines[:MOST_LISTED])
    if not found.mistakes:
        yield Paragraph("It gets every test clip right.")
    if wanted:
        yield from _thresholds(found, wanted)


def _thresholds(found: Inspection, wanted: Wanted) -> Iterator[Block]:
    points = found.thresholds(wanted)
    aims = [f"a precision of {wanted.precision}"] * bool(wanted.precision)
    aims += [f"at most {wanted.false_alarms} false alarms an hour a class"] * (
        wanted.false_alarms is not None
    )
    yield Paragraph(
        f"Thresholds for {' and '.join(aims)}, from the validation clips of run {found.run.record.id}, and "
        "what they do on its test clips. Where validation has too little to vouch for one, the last column "
        "says how much it has of what it needs."
    )
    yield tabular(
        [
            {
                "Class": name,
                "Threshold": number(point["threshold"]) if point["threshold"] is not None else "none does",
                "Detections": number(point["detections"], ",d"),
                "Precision": number(point["precision"]),
                "Recall": number(point["recall"]),
                "False alarms an hour": number(point["false_alarms_an_hour"], ",.1f"),
                "Too few to know": point["too_few"] or "",
            }
            for name, point in points.items()
        ]
    )


def _class_line(name: str, line: dict[str, Any]) -> Line:
    measures = {"F1": "f1", "Precision": "precision", "Recall": "recall"}
    scores = {
        title: with_bounds(line[key], line[f"{key}_low"], line[f"{key}_high"], 2)
        for title, key in measures.items()
    }
    return {
        "Class": name,
        **scores,
        "Clips": number(line["clips"], ",d"),
        "Recordings": number(line["recordings"], ",d"),
    }


def _confusion_line(line: dict[str, Any]) -> Line:
    return {
        "Class": line["label"],
        "Taken for": line["predicted"],
        "Clips": f"{line['clips']:,} of {line['of']:,}",
    }


def _clips(lines: Sequence[dict[str, Any]]) -> Tabular:
    return tabular(
        [
            {
                "File": line["filename"],
                "Label": line["label"],
                "Predicted": line["predicted"],
                "Score": number(line["score"]),
            }
            for line in lines
        ]
    )


def _of(lines: Sequence[object]) -> str:
    return f" ({MOST_LISTED} of {len(lines):,})" * (len(lines) > MOST_LISTED)
