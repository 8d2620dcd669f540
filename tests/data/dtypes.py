"""Random columns of every dtype, and a model that can tell any two cells apart."""

import datetime as dt
import enum
import zlib
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

NOON = 1_700_000_000
OSLO = ZoneInfo("Europe/Oslo")
Size = enum.IntEnum("Size", "small medium large")


def near(rng, centre, far):
    """Six integers, some of them neighbours that no float tells apart."""
    return [centre + int(gap) for gap in [0, 1, -1, *rng.integers(-far, far, 3)]]


def moments(rng, tick):
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[tick]
    return np.array(near(rng, NOON * per_second, 10**8 * per_second), f"M8[{tick}]")


def days(rng):
    return [dt.date.max, *(dt.date.fromordinal(day) for day in near(rng, 730_000, 9_000))]


def cents(rng):
    return [Decimal(number).scaleb(-2) for number in near(rng, 10, 10**4) + near(rng, 10**19, 9)]


def extremes(rng, dtype):
    bounds = np.iinfo(dtype)
    some = rng.integers(bounds.min, bounds.max, 3, dtype=dtype).tolist()
    return [bounds.min, bounds.max, bounds.max - 1, 0, 1, *some]


def boxed(cells):
    return pd.Series(np.fromiter(cells, dtype=object), dtype=object)


def arrow_pools(rng):
    """Each is a few values to draw a column from."""
    pools = {name: pa.array([*extremes(rng, name), None], name) for name in INTEGERS}
    pools |= {name: pa.array([*rng.normal(size=4), None], name) for name in ("float32", "float64")}
    for tick in ("ms", "us", "ns"):
        ticks = [*moments(rng, tick).astype(np.int64).tolist(), None]
        pools[f"timestamp {tick}"] = pa.array(ticks, pa.timestamp(tick))
        pools[f"zoned {tick}"] = pa.array(ticks, pa.timestamp(tick, "Europe/Oslo"))
        pools[f"duration {tick}"] = pa.array([*ticks, -1, 0], pa.duration(tick))
    return pools | {
        "no gaps": pa.array(near(rng, 2**60, 10**6)),
        "date": pa.array([*days(rng), None]),
        "decimal": pa.array([*cents(rng), None], pa.decimal128(24, 2)),
        "text": pa.array(["a", "", "01", None]),
        "bytes": pa.array([b"a", b"\0", None]),
        "flag": pa.array([True, False, None]),
        "time": pa.array([dt.time(1), dt.time(2, 3, 4, 5), None]),
        "dictionary": pa.array(["z", "a", "m", None]).dictionary_encode(),
    }


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def pandas_pools(rng):
    floats, stamps = rng.normal(size=4).tolist(), pd.Series([*moments(rng, "ns"), pd.NaT])
    pools = {name: pd.Series(extremes(rng, name), dtype=name) for name in INTEGERS}
    for name in INTEGERS:
        nullable = name.replace("u", "U").replace("i", "I")
        pools[nullable] = pd.Series(pd.array([*extremes(rng, name), None], nullable))
    for name in ("float16", "float32", "float64", "longdouble", "Float32", "Float64"):
        pools[name] = pd.Series([*floats, np.nan], dtype=name) / 3
    for tick in ("s", "ms", "us", "ns"):
        naive = pd.Series(np.append(moments(rng, tick), np.datetime64("NaT")))
        pools[f"datetime {tick}"] = naive
        pools[f"zoned {tick}"] = naive.dt.tz_localize("UTC").dt.tz_convert(OSLO)
        pools[f"timedelta {tick}"] = naive - naive[0] + (naive[0] - naive[3]) * 2
    objects = {
        "integers": [1, 2, 3, None],
        "floats": [*floats, np.nan],
        "numbers": [1, 1.0, 2.5, 3, np.float32(0.1), np.int8(7), Fraction(1, 3), Decimal("2.5")],
        "long": [*near(rng, 10**30, 99), 5, pd.NA],
        "decimals": [*cents(rng), Decimal("0.1"), Decimal(1) / 3, None],
        "members": list(Size),
        "text": ["a", "b", None, np.nan, pd.NA],
        "anything": ["1", 1, 1.0, True, (1, 2), b"1", None],
        "flags": [True, False, None, np.nan],
        "numpy flags": [np.True_, np.False_],
        "dates": [*days(rng), None],
        "datetimes": [*moments(rng, "us").tolist(), dt.date(2020, 1, 1), pd.NaT],
        "zones": [
            dt.datetime(2020, 1, 1, hour, tzinfo=z) for hour in (1, 2) for z in (OSLO, dt.UTC)
        ],
        "timestamps": stamps.tolist(),
        "timedeltas": [dt.timedelta(1), dt.timedelta(9_999, 0, 1), dt.timedelta(9_999), None],
        "periods": [pd.Period("2020-01"), pd.Period("2021-07"), pd.Period("1960-02")],
    }
    pools |= {f"object {name}": boxed(cells) for name, cells in objects.items()}
    for name, pool in arrow_pools(rng).items():
        pools[f"arrow {name}"] = pd.Series(pd.arrays.ArrowExtensionArray(pool))
    return pools | {
        "bool": pd.Series([True, False]),
        "boolean": pd.Series([True, False, None], dtype="boolean"),
        "complex": pd.Series([1j, 2, 3 - 1j]),
        "str": pd.Series(["a", "b", "c", None]),
        "string": pd.Series(["a", "b", "c", None], dtype="string"),
        "category": pd.Series(pd.Categorical(["z", "a", None], ["z", "m", "a"], ordered=True)),
        "category of numbers": pd.Series([30, 10, 20, None], dtype="category"),
        "category of dates": stamps.astype("category"),
        "interval": pd.Series(pd.interval_range(0, 3)),
        "period": pd.Series(pd.PeriodIndex(["2020Q1", "2020Q2", "1950Q4", None], freq="Q")),
        "sparse integers": pd.Series([0, 0, 1, 5, 2**60 + 1], dtype="Sparse[int64]"),
        "sparse counts": pd.Series([0, 0, 1, 5], dtype="Sparse[uint8]"),
        "sparse floats": pd.Series([np.nan, 0, *floats], dtype="Sparse[float64]"),
        "sparse flags": pd.Series([False, True], dtype="Sparse[bool]"),
    }


def polars_pools(rng):
    return {name: pl.Series(pool) for name, pool in arrow_pools(rng).items()} | {
        "enum": pl.Series(["z", "a", None], dtype=pl.Enum(["z", "m", "a"])),
        "long": pl.Series([*near(rng, 2**100, 99), None], dtype=pl.Int128),
        "nan": pl.Series([0.5, 1.5, 2.5, np.nan]),
    }


def frame_of(pools, n_rows, rng):
    picks = {name: rng.integers(len(pool), size=n_rows) for name, pool in pools.items()}
    if "object anything" in picks:  # numbers alone would make it a numeric column, closed to text
        picks["object anything"][0] = 0
    first = next(iter(pools.values()))
    if isinstance(first, pd.Series):
        columns = {n: pools[n].iloc[pick].reset_index(drop=True) for n, pick in picks.items()}
        return pd.DataFrame(columns)
    if isinstance(first, pl.Series):
        return pl.DataFrame({name: pools[name].gather(pick) for name, pick in picks.items()})
    return pa.table({name: pools[name].take(pick) for name, pick in picks.items()})


def dtypes_of(frame):
    if isinstance(frame, np.ndarray):
        return frame.dtype
    return frame.schema.types if isinstance(frame, pa.Table) else list(frame.dtypes)


def fingerprints(frame):
    """For each column, each cell's type and exact value as text."""
    if isinstance(frame, np.ndarray):
        columns = list(frame.T)
    elif isinstance(frame, pd.DataFrame):
        columns = [column.array for _, column in frame.items()]
    elif isinstance(frame, pl.DataFrame):
        columns = [c.to_physical() if c.dtype.is_temporal() else c for c in frame]
    else:
        columns = frame.columns
    return [[f"{type(cell)} {cell!r}" for cell in column] for column in columns]


def worth(frame):
    """Rows x columns: an arbitrary number for each distinct cell."""
    return np.array([[zlib.crc32(c.encode()) % 997 for c in cs] for cs in fingerprints(frame)]).T
