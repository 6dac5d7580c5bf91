"""Integer codes in place of values, and the natural order of ids."""

import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import islice, repeat
from typing import Any

import numpy as np

LONGEST_EXACT = 2**53
"""Past this, float64 cannot tell neighbouring whole numbers apart."""


def factorise(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Codes, and the distinct values in order of appearance."""
    items = values.tolist()
    distinct = list(dict.fromkeys(items))
    return look_up(items, distinct), distinct


def look_up(values: Sequence[Any] | np.ndarray, among: Iterable[Any]) -> np.ndarray:
    """The position of each value in `among`, or -1."""
    position = {value: code for code, value in enumerate(among)}
    return np.fromiter(map(position.get, values, repeat(-1)), np.int32, len(values))


def renumber(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes from 0 that keep the keys' order, and the distinct keys."""
    if keys.dtype.kind == "i" and len(keys) and int(keys.max()) - int(keys.min()) <= 4 * len(keys):
        offset = keys.astype(np.intp) - keys.min()  # counting needs no sort
        present = np.bincount(offset) > 0
        return (np.cumsum(present, dtype=np.int32) - 1)[offset], np.flatnonzero(present) + keys.min()
    changes = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    if np.count_nonzero(changes) < len(keys) / 4:  # logs come in runs of equal days and times
        distinct, codes = np.unique(keys[changes], return_inverse=True)
        return codes.astype(np.int32)[changes.cumsum() - 1], distinct
    distinct, codes = np.unique(keys, return_inverse=True)
    return codes.astype(np.int32), distinct


def combine(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Codes for the distinct pairs of two sets of codes, in dictionary order."""
    return renumber(major.astype(np.int64) * (int(minor.max(initial=0)) + 1) + minor)[0]


def hashed(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """A 64-bit key for each row of some columns of numbers.

    Equal rows, and in practice only they, share one.
    """
    keys = np.zeros(rows, np.uint64)
    for values in columns:
        bits = (np.nan_to_num(values.astype(np.float64), nan=-1e308) + 0.0).view(np.uint64)
        keys = (keys ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def state_keys(columns: Mapping[str, np.ndarray], names: Iterable[str], rows: int) -> np.ndarray:
    """As `hashed`, for raw columns, which may hold text. Policy files keep these keys."""

    def numbers(values: np.ndarray) -> np.ndarray:
        if values.dtype != object:
            return values
        codes, texts = factorise(values)
        return np.array(
            [int.from_bytes(blake2b(repr(text).encode(), digest_size=6).digest()) for text in texts]
        )[codes]

    return hashed((numbers(columns[name]) for name in names), rows)


def runs(first: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of consecutive numbers laid end to end, and the run that each number belongs to."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(run)) + (first - sizes.cumsum() + sizes)[run], run


def as_text(value: Any) -> str:
    """A value as a person would type it: 7 and not 7.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def widened(values: np.ndarray) -> np.ndarray:
    """As float64. Single precision becomes the shortest decimal that it stands for: 0.7, not 0.699999988."""
    wide = np.array(values, np.float64) if values.dtype.kind == "f" and values.itemsize < 8 else None
    if wide is None:
        return np.asarray(values, np.float64)
    flat, narrow = wide.reshape(-1), values.reshape(-1)
    left = np.flatnonzero(np.isfinite(flat) & (flat != np.round(flat)))
    places = np.finfo(values.dtype).precision - 1 - np.floor(np.log10(abs(flat[left]))).astype(int)
    for _ in range(4):
        scale = 10.0 ** np.maximum(places, 0)
        rounded = np.round(flat[left] * scale) / scale
        same = rounded.astype(values.dtype) == narrow[left]
        flat[left[same]] = rounded[same]
        left, places = left[~same], places[~same] + 1
    return wide


def natural_order(ids: np.ndarray) -> np.ndarray:
    """The order of text ids in which 9 precedes 10, and zone9 precedes zone10."""
    try:
        numbers = ids.astype(np.float64)
    except ValueError:
        padded = [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), name) + "\0" + name for name in ids]
        return np.argsort(np.array(padded, object), kind="stable")
    if len(np.unique(numbers)) == len(ids):
        return np.argsort(numbers)
    return np.lexsort((ids.astype(str), numbers))


def examples(values: Iterable[Any], most: int = 5) -> str:
    """A few values, for a message."""
    shown = [repr(as_text(value)[:40]) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")
