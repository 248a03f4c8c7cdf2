"""A ranked board as pages: sections make one document, and each format renders it."""

from bench.report.formats.render import render as render
from bench.report.plots.canvas import save_figure as save_figure
from bench.report.plots.figures import confusion_figure as confusion_figure
from bench.report.plots.timeline import timeline_figure as timeline_figure
from bench.report.sections.comparison import comparison_text as comparison_text
from bench.report.sections.inspection import inspection_text as inspection_text
from bench.report.sections.notes import caveats as caveats
from bench.report.writing import write_board as write_board
