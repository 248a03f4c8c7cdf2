"""`bench cache`."""

from typing import Annotated

import typer

from bench.cli.printing import print_table, show

app = typer.Typer(help="Inspect or clear the cache of features and downloads.", no_args_is_help=True)


@app.command("show")
def list_entries() -> None:
    """List what the cache holds."""
    from bench.cache import entries
    from bench.files import cache_folder

    found = entries()
    print_table(
        [{"kind": entry.kind, "MB": f"{entry.size / 1e6:,.1f}", "what": entry.about} for entry in found]
    )
    show(f"{sum(entry.size for entry in found) / 1e6:,.1f} MB in {cache_folder()}")


@app.command()
def clear(
    downloads: Annotated[bool, typer.Option("--downloads", help="Also the data sets and weights.")] = False,
) -> None:
    """Delete the cached features, which are computed again when needed."""
    from bench.cache import clear

    show(f"Freed {clear(downloads) / 1e6:,.1f} MB")
