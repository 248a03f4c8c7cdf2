"""A comparison of two rows, for a terminal."""

from typing import Any

from bench.board.common_clips import CommonClips
from bench.board.comparison import Comparison
from bench.board.row import unique
from bench.errors import listed
from bench.metrics.arrays import ALPHA
from bench.report.cells import (
    counted,
    format_difference_interval,
    in_words,
    interval,
    metric_name,
    metric_title,
    number,
)
from bench.report.document import Block, Bullets, Line, Paragraph, tabular
from bench.report.formats.terminal import to_text
from bench.report.sections.notes import caveats
from bench.tasks import Task

_MOST_LISTED = 10
_MEASURE_NAMES = {"ap": "average precision", "f1": "F1", "event_f1": "event F1", "segment_f1": "segment F1"}


def comparison_text(compared: Comparison) -> str:
    found, gap, task, metric = compared.as_dict(), compared.gap, compared.table.task, compared.metric
    verdict = f"{compared.winner.name} is better." if compared.winner else "They cannot be told apart."
    if compared.unfinished:
        names = in_words([row.name for row in compared.unfinished])
        verdict = (
            f"No verdict: a trial or a run that was still improving ({names}) says little about its method."
        )
    if heard := [row.name for row in (compared.a, compared.b) if row.seen]:
        verdict = f"No verdict: {in_words(heard)} started from weights that were trained on test clips."
    sides: list[Line] = [
        {
            "": side,
            "Model": row.name,
            "Seeds": number(len(row.seeds), "d"),
            metric_title(metric): interval(row.estimates[metric]),
        }
        for side, row in (("A", compared.a), ("B", compared.b))
    ]
    blocks: list[Block] = [
        Paragraph(f"{found['dataset']}. {_describe_tables(compared)}"),
        *([Paragraph(_describe_common_clips(compared.common, task))] if compared.common else []),
        tabular(sides),
        Paragraph(
            f"Difference in {metric_name(metric)}, A minus B: {gap.mean:+.3f} "
            f"({format_difference_interval(gap, '95% interval ')}, p = {gap.p:.2g}). {verdict}"
            + " Provisional: with one seed, this compares these trained models only."
            * found["provisional"]
        ),
    ]
    blocks += [Paragraph(text)] if (text := _against_the_board(compared)) else []
    stated = caveats(compared.table, [compared.a, compared.b])
    if compared.table_b is not compared.table:
        stated = unique([*caveats(compared.table, [compared.a]), *caveats(compared.table_b, [compared.b])])
    blocks += [Bullets(stated)] if stated else []
    measure = _MEASURE_NAMES.get(found["class_measure"], found["class_measure"])
    blocks += _listing([line for line in found["classes"] if line["difference"]], "class", measure)
    return to_text(blocks + _listing(found["clips"], "clip", task.clip_errors))


def _describe_tables(compared: Comparison) -> str:
    if compared.table_b is compared.table:
        return f"{compared.table.title}."
    return f"A: {compared.table.title}. B: {compared.table_b.title}."


def _describe_common_clips(common: CommonClips, task: Task) -> str:
    """State which clips and classes a comparison across two versions of the data scored."""
    later = common.labels_from.upper()
    sentences = [
        f"The rows are on different versions of the data, and are compared on "
        f"{counted(common.clip_count, 'common test clip')}.",
        f"Test clips of one row only: {common.only_a_count:,} of A, {common.only_b_count:,} of B.",
    ]
    if common.relabeled_count:
        treatment = (
            "They are excluded, since a detector's stored counts cannot be rescored."
            if task.is_timed
            else f"Both rows are scored against the later labels, those of {later}."
        )
        sentences.append(f"Clips whose labels changed: {common.relabeled_count:,}. {treatment}")
    if common.excluded_classes:
        sentences.append(
            f"Only the {len(common.classes):,} common classes are scored, without "
            f"{listed(common.excluded_classes, 10)}."
        )
    if common.excluded_count and not task.is_timed:
        sentences.append(
            f"Clips excluded because {later} gives them such a class: {common.excluded_count:,}."
        )
    if common.matched_by == "filename":
        sentences.append("Clips are matched by file name, since a run has no audio digests.")
    return " ".join(sentences)


def _against_the_board(compared: Comparison) -> str:
    table, p = compared.table, compared.board_p
    if p is None or compared.unfinished or (p <= ALPHA) == bool(compared.winner):
        return ""
    start = f"The board {'separates' if p <= ALPHA else 'does not separate'} these two (p = {p:.2g})"
    if compared.metric != table.rank_by:
        return f"{start}, since it ranks by {metric_name(table.rank_by)}."
    if compared.winner:
        return (
            f"{start}, since it allows for testing every pair of its rows at once. This test is the fair one "
            "only if you chose the pair before you saw the board."
        )
    return (
        f"{start}: it flips the signs of the recordings' differences, where this is a t-test. The case is "
        "borderline."
    )


def _listing(lines: list[dict[str, Any]], kind: str, measure: str) -> list[Block]:
    if not lines:
        return [Paragraph(f"They disagree on no {kind}.")]
    amount = f"{len(lines):,} classes" if kind == "class" and len(lines) > 1 else counted(len(lines), kind)
    cut = f", the {_MOST_LISTED} widest gaps" if len(lines) > _MOST_LISTED else ""
    shown = [
        {
            "Clip": line.get("clip", ""),
            "Class": line.get("class", ""),
            "A": number(line["a"]),
            "B": number(line["b"]),
            "A minus B": number(line["difference"], "+.3f"),
        }
        for line in lines[:_MOST_LISTED]
    ]
    return [Paragraph(f"They disagree on {amount} ({measure}{cut}):"), tabular(shown)]
