"""Notes and progress go to standard error, so that standard output holds results alone."""

from collections.abc import Iterable
from functools import cache

from rich.console import Console
from rich.progress import track

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    console.print(text)


note_once = cache(note)


def with_bar[T](items: Iterable[T], title: str, total: int, shown: bool = True) -> Iterable[T]:
    hidden = not (shown and console.is_terminal)
    return items if hidden else track(items, title, total, console=console, transient=True)
