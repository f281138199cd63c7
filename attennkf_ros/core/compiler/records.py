"""Typed records: a class's annotated fields give the NumPy dtype in which compiled code keeps its state."""

import typing
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Annotated, Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from attennkf_ros.core.arrays import Floats

Vec3 = Annotated[Floats, 3]
Mat3 = Annotated[Floats, 9]  # row by row


class Record:
    """A field is a float, int, bool or Record, or `Annotated[Floats or Sequence[a Record], *shape]`."""

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        fields = typing.get_type_hints(cls, include_extras=True)
        del fields["dtype"]
        if hidden := [name for name in fields if hasattr(np.record, name)]:
            raise TypeError(f"NumPy's own attributes would hide the fields {hidden} of {cls.__name__}")
        cls.dtype = np.dtype([(name, _dtype_of(kind)) for name, kind in fields.items()], align=True)


def _dtype_of(kind: Any) -> np.dtype[Any]:
    if typing.get_origin(kind) is not Annotated:
        return np.dtype(kind)
    array, *shape = typing.get_args(kind)
    element = typing.get_args(array)[-1]
    if typing.get_origin(array) is not Sequence:
        (element,) = typing.get_args(element)
    return np.dtype((_dtype_of(element), tuple(shape)))


Kind = TypeVar("Kind", bound=Record)


def _field(name: str) -> property:
    def write(record: Any, value: Any) -> None:
        record[name] = value

    return property(itemgetter(name), write)


def _unpickled(array: NDArray[Any]) -> Any:
    return array.view(_with_attributes(array.dtype))[0]


@cache
def _with_attributes(dtype: Any) -> np.dtype[Any]:
    """The same layout, with fields that are attributes. np.record gives that too, but is ten times as slow."""
    if dtype.subdtype:
        return np.dtype((_with_attributes(dtype.base), dtype.shape))
    if not dtype.names:
        return np.dtype(dtype)
    members: dict[str, Any] = {name: _field(name) for name in dtype.names}
    members["__reduce__"] = lambda record: (_unpickled, (np.frombuffer(record.tobytes(), dtype).copy(),))
    formats, offsets = zip(*((_with_attributes(kind), offset) for kind, offset in dtype.fields.values()), strict=True)
    layout = np.dtype({"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}, True)
    return np.dtype((type("record", (np.void,), {"__slots__": (), **members}), layout))


def first_of(array: NDArray[Any], kind: type[Kind]) -> Kind:
    """An array's first record, as a view whose fields Python too can reach as attributes."""
    return cast(Kind, array.view(_with_attributes(kind.dtype))[0])


def blank(kind: type[Kind]) -> Kind:
    """A record of zeros."""
    return cast(Kind, np.zeros(1, _with_attributes(kind.dtype))[0])
