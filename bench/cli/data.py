"""`bench data`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.options import DATA, Json, takes, text
from bench.cli.printing import print_json, print_table, show
from bench.data.mixer.settings import MixSettings
from bench.errors import InputError
from bench.plugins.registry import Registry
from bench.runs.settings import Settings

app = typer.Typer(help="Fetch, check, split, relabel and mix data sets.", no_args_is_help=True)
Named = Annotated[
    str | None, typer.Argument(help="The same as --dataset.", show_default=False, metavar="[DATASET]")
]


def _settings(name: str | None, given: dict[str, Any]) -> Settings:
    return Settings.gather(None, given | ({"dataset": name} if name else {}))


@app.command()
@takes(Settings, "dataset", "plugin")
def fetch(name: Named = None, **given: Any) -> None:
    """Download a named data set into the cache, and print where it is."""
    from bench.data import sources

    settings = _settings(name, given)
    found = Registry(settings.plugin).get("dataset", settings.dataset).value
    for source in filter(None, [found.source, found.official_test]):
        sources.fetch(found, source)
        show(sources.source_folder(found, source))


@app.command()
@takes(Settings, *DATA, "splits", "workspace")
def check(name: Named = None, json: Json = False, **given: Any) -> None:
    """Report classes, durations, sample rates, bad files, duplicates and leaks. Bad files give status 2."""
    from bench.surveys.check import check_data, check_text

    found = check_data(settings := _settings(name, given))
    print_json(found) if json else show(check_text(found))
    if found["bad_files"] and not settings.skip_bad_files:
        raise InputError(f"{len(found['bad_files']):,} audio files cannot be used.")


@app.command()
@takes(Settings, *DATA, "splits", "split_seed", "protocol", "workspace")
def split(name: Named = None, **given: Any) -> None:
    """Print one split as CSV: filename, label, group, part. The workspace records it, as a run does."""
    from bench.console import note
    from bench.data.labels.writing import split_table
    from bench.records.record import leak_text
    from bench.runs.facts import data_facts
    from bench.runs.pipeline import prepare

    settings = _settings(name, given)
    dataset, corpus, (first, *others), _, history = prepare(settings, Registry(settings.plugin))
    if others and settings.splits:
        raise InputError(f"That is {len(others) + 1} splits, and this prints one. Try --splits {first.name}.")
    try:
        history.save()
    except OSError as error:
        note(f"The split could not be recorded in {history.path} ({error.strerror}). Give a --workspace.")
    facts = data_facts(dataset.card, corpus, first)
    note(f"Split {first.name}: {leak_text([facts])}")
    for remark in facts.notes:
        note(remark)
    show(split_table(corpus, first), end="")


@app.command()
@takes(Settings, *DATA[1:], "protocol", "set")
def labels(
    table: Annotated[str, typer.Argument(help="A table of strong labels, or a named detection set.")],
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
    durations: Annotated[Path | None, text("Each clip's length, where there is no audio.", "TSV")] = None,
    plot: Annotated[Path | None, text("Draw one clip under every regime.", "FILE.png")] = None,
    clip: Annotated[str | None, text("The clip to draw. Default: one with several events.", "NAME")] = None,
    json: Json = False,
    **given: Any,
) -> None:
    """Each label regime's precision, recall and marks a clip, against the strong labels."""
    from bench.report import save_figure
    from bench.surveys.labels import Survey

    survey = Survey(_settings(table, given), durations, seed)
    figures = survey.figures()
    print_json(figures) if json else print_table([{"regime": name, **row} for name, row in figures.items()])
    if plot:
        save_figure(survey.picture(clip), plot)


@app.command()
@takes(MixSettings)
@takes(Settings, *(name for name in DATA if name != "eval_table"))
def mix(
    out: Annotated[Path, text("A new folder for the audio and its table.", "DIR")],
    name: Named = None,
    **given: Any,
) -> None:
    """Mix a clip data set into strongly labelled soundscapes, and print their table's path."""
    from bench.data.corpus import load_corpus
    from bench.data.mixer.mixing import mix_corpus
    from bench.data.sources import find_dataset

    mixing = MixSettings.parse({key: given.pop(key) for key in MixSettings.model_fields if key in given})
    settings = _settings(name, given)
    dataset = find_dataset(settings, Registry(settings.plugin))
    show(mix_corpus(load_corpus(dataset, settings), out, mixing, dataset.card, settings.groups == "auto"))
