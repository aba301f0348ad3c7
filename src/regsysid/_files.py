"""Writing results so that a failure leaves the earlier ones whole."""

import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, Iterable[str]]) -> None:
    """Write every text, whole or in pieces, beside its place. Move them in when all are on disk.

    As with a plain write, links are followed, permissions are kept, and a pipe is written to.
    """
    places: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            data = map(str.encode, [content] if isinstance(content, str) else content)
            if path.exists() and not path.is_file():
                path.write_bytes(b"".join(data))
                continue
            draft = path.resolve().with_name(f".{uuid.uuid4().hex}.tmp")
            places[draft] = path.resolve()
            _write(draft, data, path)
        for draft, place in places.items():
            draft.replace(place)
    finally:
        for draft in filter(Path.exists, places):
            draft.unlink()


def _write(draft: Path, data: Iterable[bytes], path: Path) -> None:
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            stream.writelines(data)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, draft)
    except OSError as error:
        error.filename = str(path)
        raise
