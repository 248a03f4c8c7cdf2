"""A plugin file with its sibling modules, for a machine that does not share the file system."""

from pathlib import Path
from typing import NamedTuple, Self

from bench.plugins.code import find_plugin_files


class PluginBundle(NamedTuple):
    file_name: str  # of the plugin file
    sources: dict[str, bytes]  # by POSIX path, relative to the plugin's directory

    @classmethod
    def read(cls, path: Path) -> Self:
        """Collect the plugin file at `path` and the modules that it imports from its directory."""
        directory = path.absolute().parent
        files = [file for file in find_plugin_files(path) if file.is_relative_to(directory)]
        return cls(path.name, {file.relative_to(directory).as_posix(): file.read_bytes() for file in files})

    def write(self, directory: Path) -> Path:
        """Write the files under `directory`, and return the plugin file's path."""
        for name, source in self.sources.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(source)
        return directory / self.file_name
