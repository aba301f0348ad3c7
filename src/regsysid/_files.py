"""Writing results so that a failure leaves the earlier ones whole."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, str | bytes]) -> None:
    """Write every file beside its place, and move them in only when all are on disk."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
