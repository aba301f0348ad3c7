"""Finished runs, kept on disk as they come, so that an interrupted study can go on."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from regsysid.studies.trials import Row


class Journal:
    """A file with one line of JSON for each run."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._path = path

    def read(self) -> dict[int, list[Row]]:
        """The rows of each run. A line that was cut short is left out, so its run is made again."""
        runs = {}
        for line in self._path.read_bytes().splitlines():
            with suppress(ValueError, TypeError, LookupError):
                rows = [Row(**fields) for fields in json.loads(line)]
                runs[rows[0].run] = rows
        return runs

    def add(self, rows: Sequence[Row]) -> None:
        """Keep a run. The line break comes first, to end a line that was cut short."""
        with self._path.open("a") as stream:
            stream.write("\n" + json.dumps([asdict(row) for row in rows]))
