"""Bytes for the wire and the disk: MessagePack with arrays, written atomically. No pickle."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from fairhold.errors import InputError

Value = TypeVar("Value")

_ARRAY = 1


class _Record(msgspec.Struct):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    sha256: str
    payload: bytes


def pack(value: object) -> bytes:
    """Encode plain values, dataclasses, structs and numeric arrays."""
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def unpack(data: bytes, kind: type[Value]) -> Value:
    """Decode what `pack` wrote. Anything else raises `msgspec.DecodeError`."""
    return msgspec.msgpack.decode(data, type=kind, ext_hook=_unpack_array, dec_hook=_require_array)


def write_atomically(path: Path, data: bytes) -> None:
    """Leave either the old file or the whole new one, whenever the process stops.

    A link is followed, and a pipe or a device is written to: none of them is replaced.
    """
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_record(path: Path, name: str, version: int, value: object) -> None:
    """Store a value with its format's name and version, and a checksum."""
    payload = pack(value)
    record = _Record(name, version, hashlib.sha256(payload).hexdigest(), payload)
    write_atomically(path, pack(record))


def stored_version(path: Path) -> int:
    """The version of a record that `load_record` has accepted."""
    return unpack(path.read_bytes(), _Record).version


def load_record(path: Path, name: str, version: int, kind: type[Value]) -> Value:
    """Read what `save_record` stored, or say why it cannot be trusted."""
    damaged = InputError(f"{path} is not a whole fairhold {name}: it was cut short or edited.")
    try:
        record = unpack(path.read_bytes(), _Record)
        if record.format != name or record.sha256 != hashlib.sha256(record.payload).hexdigest():
            raise damaged
        if record.version > version:
            raise InputError(
                f"{path} is a {name} of version {record.version}, and this fairhold reads up to "
                f"version {version}. Upgrade fairhold."
            )
        return unpack(record.payload, kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise damaged from None


def _pack_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        parts = value.dtype.str, value.shape, value.tobytes()
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))
    raise TypeError(f"Cannot store a {type(value).__name__}.")


def _unpack_array(code: int, data: memoryview) -> object:
    name, shape, raw = msgspec.msgpack.decode(data, type=tuple[str, tuple[int, ...], bytes])
    try:
        dtype = np.dtype(name)
        if code != _ARRAY or dtype.kind not in "fiub":
            raise ValueError("only arrays of numbers are allowed")
        return np.frombuffer(raw, dtype).reshape(shape).copy()
    except (TypeError, ValueError, OverflowError, SyntaxError) as error:
        raise msgspec.ValidationError(f"Malformed array: {error}") from None


def _require_array(kind: type, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        raise TypeError("Expected an array")
    return value
