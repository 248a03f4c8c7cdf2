"""Every format, on a board whose names are full of that format's markup."""

import csv
import io
import json
import shutil
import subprocess
import warnings

import pytest
from made_up_records import add_run
from markdown_it import MarkdownIt

from bench.board.board import build_board
from bench.data.labels.writing import spreadsheet_text
from bench.errors import InputError
from bench.plugins.dataset import Card
from bench.records.workspace import Workspace
from bench.report import (
    confusion_figure,
    render,
    save_figure,
    timeline_figure,
    write_board,
)

MODELS = ("=SUM(A1)", "[x](y) | *b* _c_ ~~d~~", r"<script>document.title='x'</script>")
CLASSES = (r"$\nosuch$", "_door", "50% & #1 {x}^~", "café 犬", "`tap` &amp;")
NOTE = "1. A note with \\input{x} and --flags"
CAUSE = "\x1b[31mred\x1b]0;title\x07\nsecond line"
DATASET = "@my <set>"


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("boards"))
    odd = {"dataset": DATASET, "classes": CLASSES, "notes": (NOTE,), "card": Card(title="# <b>Odd</b>")}
    for index, model in enumerate(MODELS):
        add_run(workspace, model, 0.3 * (index + 1), labels="strong", **odd)
    add_run(workspace, "(broken)", labels="strong", error=CAUSE, **odd)
    write_board(workspace, DATASET)
    return workspace


def published(space, suffix):
    return space.boards / f"my-set.{suffix}"


def test_markdown_shows_names_to_the_letter(space):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(published(space, "md").read_text())
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in inline for part in parts} == {
        "text",
        "strong_open",
        "strong_close",
        "image",
    }
    texts = {"".join(part.content for part in parts) for parts in inline}
    assert texts >= {*(f"{model}: strong" for model in MODELS), *CLASSES, NOTE, f"# <b>Odd</b> ({DATASET})"}


def test_the_main_table_is_on_the_first_screen(space):
    lines = published(space, "md").read_text().splitlines()
    assert any(line.startswith("| Rank | Model |") for line in lines[:10])


def test_csv_cells_are_never_formulas_and_json_keeps_names_whole(space):
    lines = list(csv.DictReader(io.StringIO(published(space, "csv").read_text())))
    rows = json.loads(published(space, "json").read_text())
    assert not [cell for line in lines for cell in line.values() if cell.startswith(("=", "+", "-", "@"))]
    assert {row["model"] for row in rows} == {*MODELS, "(broken)", "always on"}
    assert float(lines[0]["psds1_low"]) == rows[0]["metrics"]["psds1"]["low"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x.wav", "@a", "\t=1", " =1", "\r1"])
def test_spreadsheet_text(text):
    assert spreadsheet_text(text) == f"'{text}"
    assert spreadsheet_text(f"a{text}") == f"a{text}"


@pytest.mark.parametrize("kind", ["text", "md", "csv", "json", "latex"])
def test_no_format_holds_a_terminal_escape(space, kind):
    text = render([build_board(DATASET, space.records(DATASET))], kind)
    assert "second line" in text
    assert text.replace("\n", "").isprintable()


def test_the_terminal_table_wraps_to_fit(tmp_path):
    workspace = Workspace(tmp_path)
    changed = {"epochs": 2, "size": "tiny", "crop_seconds": 1.5, "batch_size": 8}
    add_run(workspace, "panns-attention", changed=changed, weights="audioset", improving=True)
    text = render([build_board("toy", workspace.records("toy"))], "text")
    assert max(map(len, text.splitlines())) <= 110
    assert all(f"{key}={value}" in text for key, value in changed.items())


def test_an_unknown_format_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'latex'"):
        render([], "latx")


@pytest.mark.skipif(not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="needs LaTeX")
def test_latex_compiles_and_prints_names_to_the_letter(space, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", f"-output-directory={tmp_path}"]
    done = subprocess.run([*command, "my-set.tex"], cwd=space.boards, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "my-set.pdf", "-"], text=True)
    for name in (*MODELS, *CLASSES[:3], NOTE, "café [U+72AC]"):
        assert name.replace(" ", "") in "".join(text.split())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_stands_alone_and_sorts_in_a_browser(space, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    alone = tmp_path / "alone.html"
    shutil.copy(published(space, "html"), alone)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        fetched, errors = [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(alone.as_uri())
        table = page.locator("table").first
        names = table.locator("tbody td:nth-child(2)")
        header = table.get_by_role("button", name="Segment F1")
        header.click()
        rows = [f"{model}: strong" for model in MODELS]
        assert names.all_text_contents() == ["always on", *rows, "(broken): strong"]
        header.press("Enter")
        assert names.all_text_contents() == [*reversed(rows), "always on", "(broken): strong"]
        assert page.title() == f"# <b>Odd</b> ({DATASET})"
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 4
        assert (fetched, errors) == ([alone.as_uri()], [])


def drawn_text(figure, path):
    """The words on a figure. Text that matplotlib took for mathematics comes out in pieces."""
    from xml.etree.ElementTree import parse

    from matplotlib import rc_context

    with warnings.catch_warnings(action="error"), rc_context({"svg.fonttype": "none"}):
        save_figure(figure, path)
    return {(node.text or "").strip() for node in parse(path).findall(".//{*}text")}


def test_plots_show_names_to_the_letter(tmp_path):
    matrix = [[7 * (true == said) for said in range(5)] for true in range(5)]
    assert drawn_text(confusion_figure(matrix, CLASSES), tmp_path / "a.svg") >= {*CLASSES, "7"}
    lanes = {"$a$": [(index, index + 2.0, name) for index, name in enumerate(CLASSES)], "empty": []}
    timeline = timeline_figure(lanes, 10, "$b$.wav", {"clicks": [(1.0, "_door")]})
    assert drawn_text(timeline, tmp_path / "b.svg") >= {*CLASSES, "$a$", "$b$.wav", "empty", "clicks"}


def test_a_timeline_with_no_event_is_saved_and_an_odd_suffix_refused(tmp_path):
    figure = timeline_figure({}, 0, "silence")
    save_figure(figure, tmp_path / "new" / "plot.PNG")
    assert (tmp_path / "new" / "plot.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"Use \.png"):
        save_figure(figure, tmp_path / "plot.txt")
