"""A document as LaTeX, with booktabs tables that can be copied into a paper."""

import re
from collections.abc import Sequence

from bench.report.document import (
    Block,
    Bullets,
    Cell,
    Code,
    Heading,
    Paragraph,
    Picture,
    Sound,
    Tabular,
    plain,
)

_ROWS_A_PAGE = 40
_SPECIAL = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # After \\ or \item, a bracket or a star would be read as an option.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        "\u2013": "--",
        "†": r"\dag{}",
        "§": r"\S{}",
        "‡": r"\ddag{}",
    }
)
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{iftex,booktabs,graphicx}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\raggedright
\newcommand{\fit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
% pdfLaTeX stops at a character that it has no glyph for, so print its number.
\newcommand{\fallback}[2]{\ifPDFTeX\ifcsname u8:\detokenize{#1}\endcsname\else
  \DeclareUnicodeCharacter{#2}{[U+#2]}\fi\fi}
"""


def to_latex(blocks: Sequence[Block]) -> str:
    body = "\n\n".join(map(_block, blocks))
    fallbacks = "".join(f"\\fallback{{{c}}}{{{ord(c):04X}}}\n" for c in sorted(set(body)) if not c.isascii())
    return f"{_PREAMBLE}{fallbacks}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def to_latex_tables(tables: Sequence[tuple[Tabular, str]]) -> str:
    """Each table and its caption as a float, to paste into a paper. It needs booktabs alone."""
    floats = [
        "\n".join(
            [
                r"\begin{table}",
                r"\centering",
                f"\\caption{{{_escape(caption)}}}",
                _tabular(grid, grid.rows),
                r"\end{table}",
            ]
        )
        for grid, caption in tables
    ]
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(floats) + "\n"


def _escape(text: str) -> str:
    # Keep `--models` from becoming a dash.
    return "{}".join(part.translate(_SPECIAL) for part in re.split(r"(?<=[-,])(?=[-,])", plain(text)))


def _cell(cell: Cell) -> str:
    return f"\\textbf{{{_escape(cell.text)}}}" if cell.bold else _escape(cell.text)


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"\\{'sub' * (level - 1)}section*{{{_escape(text)}}}"
        case Paragraph(text):
            return _escape(text)
        case Bullets(items):
            return "\n".join([r"\begin{itemize}", *(f"\\item {_escape(i)}" for i in items), r"\end{itemize}"])
        case Code(lines):
            return "\n\n".join(f"{{\\small\\ttfamily {_escape(line)}}}" for line in lines)
        case Sound(caption):
            return _escape(caption)
        case Picture():
            return (
                f"\\IfFileExists{{{block.path}}}{{\\fit{{\\includegraphics[scale=0.8]{{{block.path}}}}}}}{{}}"
            )
        case Tabular(_, rows):
            starts = range(0, len(rows), _ROWS_A_PAGE)
            return "\n\n".join(
                f"\\fit{{{_tabular(block, rows[start : start + _ROWS_A_PAGE])}}}" for start in starts
            )


def _tabular(grid: Tabular, rows: Sequence[Sequence[Cell]]) -> str:
    columns = "".join("r" if numeric else "l" for numeric in grid.numeric)
    lines = [
        f"\\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(_escape, grid.header)) + r" \\",
        r"\midrule",
        # booktabs would read a leading parenthesis as an option too.
        *(re.sub(r"^\(", "{(}", " & ".join(map(_cell, row))) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)
