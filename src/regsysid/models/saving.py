"""Model files: versioned JSON that holds numbers, text and the names of known classes, no code."""

import base64
import hashlib
import importlib
import json
import math
import pkgutil
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import regsysid
from regsysid._errors import DataError, EstimationError, RegsysidError
from regsysid._files import write_atomically
from regsysid._limits import MAX_FILE_BYTES, check_limit
from regsysid._storable import STORABLE
from regsysid.models.model import Model

FORMAT = "regsysid model"
VERSION = 1
_LISTED = 400
"""Arrays up to this size are written as numbers, and larger ones as base64."""
_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1", "c": "<c16"}


def dumps(model: Model) -> str:
    """The text of a model file."""
    body = _encode(model)
    head = {"format": FORMAT, "version": VERSION, "written_by": regsysid.__version__}
    return json.dumps({**head, "sha256": _digest(body), "model": body}, allow_nan=False) + "\n"


def save(model: Model, path: str | PathLike[str]) -> None:
    """Write a model file, leaving any earlier one whole if that fails."""
    write_atomically({Path(path): dumps(model)})


def load(path: str | PathLike[str]) -> Any:
    """Read a model that ``model.save`` or ``regsysid fit`` wrote.

    Raises:
        DataError: If the file is missing, cut short, edited, or from a newer format.
    """
    path = Path(path)
    try:
        size = path.stat().st_size
        check_limit(f"The size of {path}", size, MAX_FILE_BYTES, "It is no model.", DataError)
        file = json.loads(path.read_bytes())
    except OSError as error:
        raise DataError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    except DataError:
        raise
    except (ValueError, RecursionError):
        raise DataError(f"{path} is cut short, or is no model file. Save it again.") from None
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise DataError(f"{path} is no regsysid model. Give a file that model.save wrote.")
    version = file.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{path} has format version {version}, and this regsysid reads up to {VERSION}. "
            "Upgrade regsysid to a newer release."
        )
    damaged = DataError(f"{path} was edited or damaged after it was saved. Save the model again.")
    if version != VERSION or file.get("sha256") != _digest(file.get("model")):
        raise damaged
    try:
        model = _decode(file.get("model"))
    except RegsysidError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise damaged from None
    if not isinstance(model, Model):
        raise damaged
    return model


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _encode(value: Any) -> Any:
    """JSON's own values stand for themselves, and lists for tuples. Objects have a "type"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list | range):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {"type": "dict", "items": _encode(list(value.items()))}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    name = type(value).__name__
    if not is_dataclass(value) or STORABLE.get(name) is not type(value):
        raise EstimationError(f"The model holds a {name}, which must be registered to be saved.")
    parts = {part.name: _encode(getattr(value, part.name)) for part in fields(value) if part.init}
    return {"type": name, "fields": parts}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    if not isinstance(value, dict):
        return value
    match value["type"]:
        case "float":
            return float(value["value"])
        case "dict":
            return dict(_decode(value["items"]))
        case "array":
            return _decode_array(value).reshape(value["shape"])
        case name:
            return _class(name)(**{key: _decode(item) for key, item in value["fields"].items()})


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    flat = array.astype(_DTYPES[array.dtype.kind], copy=False).ravel()
    head = {"type": "array", "dtype": flat.dtype.str, "shape": list(array.shape)}
    if flat.size <= _LISTED and flat.dtype.kind != "c" and np.isfinite(flat).all():
        return {**head, "values": flat.tolist()}
    # Covariance factors and penalties are triangular or block diagonal, so mostly zeros.
    mask = flat != 0
    parts = {"base64": flat} if mask.all() else {"mask": np.packbits(mask), "base64": flat[mask]}
    return head | {key: base64.b64encode(part.tobytes()).decode() for key, part in parts.items()}


def _decode_array(value: dict[str, Any]) -> np.ndarray:
    dtype = _DTYPES[np.dtype(value["dtype"]).kind]
    if "values" in value:
        return np.array(value["values"], dtype)
    stored = np.frombuffer(base64.b64decode(value["base64"]), dtype)
    if "mask" not in value:
        return stored.copy()
    mask = np.unpackbits(np.frombuffer(base64.b64decode(value["mask"]), np.uint8)).view(bool)
    flat = np.zeros(len(mask), dtype)
    flat[mask] = stored
    return flat[: math.prod(value["shape"])]


def _class(name: str) -> type:
    """A class registers itself on import, and the package's modules are imported only on demand."""
    for package in ("regsysid.models", "regsysid.regression", "regsysid.dynamics"):
        folder = importlib.import_module(package).__path__
        for module in pkgutil.walk_packages(folder, package + "."):
            if name in STORABLE:
                return STORABLE[name]
            importlib.import_module(module.name)
    if name not in STORABLE:
        raise DataError(
            f"The model uses {name!r}, which isn't known. If that is a kernel of your own, "
            "register it before loading."
        )
    return STORABLE[name]
