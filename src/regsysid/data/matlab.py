"""MATLAB files: plain variables, structs, and the System Identification Toolbox's iddata."""

import math
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatReadError

from regsysid._errors import DataError
from regsysid._limits import MAX_COLUMNS, MAX_LOADED_BYTES, check_limit
from regsysid.data.names import SECONDS, key
from regsysid.data.options import Options
from regsysid.data.table import Column, Table


def read_matlab(path: Path, options: Options) -> list[Table]:
    """One table an experiment, from the whole file or from one variable of it."""
    variable = options.variable
    variables = _load(path, variable)
    records = [name for name, value in variables.items() if _is_iddata(value)]
    if variable is None and len(records) == 1 == len(variables):
        variable = records[0]
    if variable is None:
        columns = tuple(_columns({k: v for k, v in variables.items() if k not in records}))
        if records and not any(len(column.values) > 1 for column in columns):
            raise DataError(
                f"{path.name} holds the records {', '.join(map(repr, records))}. "
                "Choose one with variable= (--variable)."
            )
        source, named = path.name, True
    else:
        source, value = f"{path.name}, variable {variable!r}", variables[variable]
        if _is_iddata(value):
            return list(_experiments(source, value, options))
        named = isinstance(value, dict)
        columns = tuple(_columns(value) if named else _matrix("", value))
    if not columns:
        raise DataError(
            f"{source} holds no real vectors or matrices. Save a table's columns as plain "
            "variables, and an iddata as struct(data)."
        )
    return [Table(source, columns, options, headed=named)]


def _load(path: Path, variable: str | None) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            shapes = {name: shape for name, shape, _ in whosmat(path, appendmat=False)}
            if variable is not None and variable not in shapes:
                listed = ", ".join(map(repr, shapes))
                raise DataError(f"{path.name} has no variable {variable!r}. It has {listed}.")
            names = [name for name in shapes if variable in (None, name) and name[:2] != "__"]
            size = 8 * sum(math.prod(shapes[name]) for name in names)
            what = f"The size of the variables of {path.name} in bytes"
            check_limit(what, size, MAX_LOADED_BYTES, "Choose one, or use Parquet.", DataError)
            loaded = loadmat(path, appendmat=False, variable_names=names, simplify_cells=True)
    except DataError:
        raise
    except NotImplementedError:
        raise DataError(
            f"{path.name} is in MATLAB's v7.3 format. Save it again with save(…, '-v7')."
        ) from None
    except (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise DataError(
            f"{path.name} can't be read as a MATLAB file ({error}). If it holds a table or "
            "another object, save its columns as plain variables, or an iddata as struct(data)."
        ) from None
    return {name: loaded[name] for name in names if name in loaded}


def _columns(variables: dict[str, Any], prefix: str = "") -> Iterator[Column]:
    """Every vector, with a struct's fields as "s.x" and a matrix's columns as "m(2)"."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _columns(value, f"{prefix}{name}.")
        else:
            for column in _matrix(prefix + name, value):
                # Simulink logs a signal x as x.time and x.signals.values.
                short = column.name.removeprefix(prefix), column.name.replace(".signals.values", "")
                yield Column(column.name, column.values, aliases=short)


def _matrix(name: str, value: Any) -> Iterator[Column]:
    array = np.asarray(value) if isinstance(value, np.ndarray | int | float) else np.array("")
    if array.dtype.kind not in "biuf" or array.ndim > 2 or not array.size:
        return
    array = array.reshape(len(array) if array.ndim else 1, -1)
    # Simulink's "To File" block writes one signal a row.
    channels = array if array.shape[0] < array.shape[1] else array.T
    for k, values in enumerate(channels[:MAX_COLUMNS], 1):
        title = str(k) if not name else name if len(channels) == 1 else f"{name}({k})"
        yield Column(title, pl.Series(values.astype(float)))


def _is_iddata(value: Any) -> bool:
    return isinstance(value, dict) and {"InputData", "OutputData", "Ts"} <= set(value)


def _experiments(source: str, record: dict[str, Any], options: Options) -> Iterator[Table]:
    if key(str(record.get("Domain", "time"))) == "frequency":
        raise DataError(f"{source} is in the frequency domain. Pass a record in time.")
    count = len(_cells(record["OutputData"]))
    seconds = SECONDS.get(key(next(iter(_strings(record.get("TimeUnit"))), "")), 1.0)
    for k in range(count):
        inputs, outputs = (_channels(record, side, k) for side in ("Input", "Output"))
        instants = _cells(record.get("SamplingInstants", []))
        time = np.ravel(instants[k % len(instants)]) * seconds
        clock = [Column("Time", pl.Series(time), "s")] if len(time) > 1 else []
        intervals = np.concatenate([np.ravel(each) for each in _cells(record["Ts"])])
        dt = float(intervals[k % len(intervals)]) * seconds if len(intervals) else 0.0
        yield Table(
            source if count == 1 else f"{source}, experiment {k + 1}",
            (*inputs, *outputs, *clock),
            options,
            dt=dt if dt > 0 else None,
            inputs=tuple(column.name for column in inputs),
            outputs=tuple(column.name for column in outputs),
        )


def _channels(record: dict[str, Any], side: str, experiment: int) -> list[Column]:
    cells = _cells(record[f"{side}Data"])
    columns = list(_matrix("", cells[experiment % len(cells)]))
    names, units = (
        [*_strings(record.get(side + what)), *[""] * len(columns)] for what in ("Name", "Unit")
    )
    letter = "u" if side == "Input" else "y"
    return [
        Column(name or letter + column.name, column.values, unit, (letter + column.name, letter))
        for column, name, unit in zip(columns, names, units, strict=False)
    ]


def _cells(value: Any) -> list[Any]:
    """The entries of a cell array. Loading has unwrapped one with a single entry."""
    is_cell = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)
    return list(value) if is_cell and len(value) else [value]


def _strings(value: Any) -> list[str]:
    cells = value.tolist() if getattr(value, "dtype", np.dtype(int)).kind == "U" else _cells(value)
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]
