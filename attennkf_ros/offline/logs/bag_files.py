"""Opening ROS 1 and ROS 2 bags with no ROS installed, including those that a crash cut short."""

import bz2
import errno
import heapq
import io
import logging
import os
import re
import shutil
import sqlite3
import struct
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap import records
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2

from attennkf_ros.errors import LogError

log = logging.getLogger(__name__)
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"  # kinds of record in a ROS 1 bag, format 2.0
_DECOMPRESS = {b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no CDR message begins so


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    definition: str  # empty in old ROS 2 bags


Message = tuple[Topic, int, bytes]  # with the time of recording, ns


def _scan_mcap(path: Path) -> Iterator[Message]:
    schemas: dict[int, tuple[str, str]] = {}
    topics: dict[int, Topic] = {}
    with path.open("rb") as file:
        for record in StreamReader(file).records:
            if isinstance(record, records.Message):
                yield topics[record.channel_id], record.log_time, record.data
            elif isinstance(record, records.Schema):
                schemas[record.id] = record.name, record.data.decode() if record.encoding == "ros2msg" else ""
            elif isinstance(record, records.Channel):
                topics[record.id] = Topic(record.topic, *schemas.get(record.schema_id, ("", "")))


def _refuse_other_encodings(path: Path) -> None:
    """MCAP also holds JSON, Protobuf and more, as Foxglove's own tools write."""
    encodings = set()
    with path.open("rb") as file, suppress(Exception):  # damage is reported by whoever reads the messages
        for record in StreamReader(file).records:
            if isinstance(record, records.Channel):
                encodings.add(record.message_encoding)
    if encodings and "cdr" not in encodings:
        found = " and ".join(sorted(encodings))
        raise LogError(f"{path} is an MCAP file of {found!r:.60} messages, not a ROS 2 bag; export it as CSV")


def _scan_sqlite(path: Path) -> Iterator[Message]:
    with path.open("rb") as file:
        page_bytes = int.from_bytes(file.read(18)[16:], "big")
    size = path.stat().st_size
    if size % page_bytes:  # SQLite would fill the last page with zeros, and return them as data
        with tempfile.TemporaryDirectory() as scratch:
            whole_pages = shutil.copyfile(path, Path(scratch) / path.name)
            os.truncate(whole_pages, size - size % page_bytes)
            yield from _scan_sqlite(whole_pages)
        return
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("PRAGMA writable_schema=ON")  # lets SQLite read a file shorter than its header says
        topics = {
            key: Topic(name, kind, "") for key, name, kind in database.execute("SELECT id, name, type FROM topics")
        }
        # A scan would need the b-tree's right edge, which is the part that a crash loses.
        key = 1
        while row := database.execute(
            "SELECT id, topic_id, timestamp, data FROM messages WHERE id >= ? LIMIT 1", (key,)
        ).fetchone():
            key = row[0] + 1
            yield topics[row[1]], row[2], row[3]


def _ros1_block(file: BinaryIO) -> bytes:
    (size,) = struct.unpack("<I", file.read(4))
    if len(block := file.read(size)) < size:
        raise EOFError
    return block


def _ros1_fields(file: BinaryIO) -> dict[str, bytes]:
    """A block of blocks, each `name=value`."""
    header, fields = io.BytesIO(block := _ros1_block(file)), {}
    while header.tell() < len(block):
        name, _, value = _ros1_block(header).partition(b"=")
        fields[name.decode()] = value
    return fields


def _scan_ros1_records(file: BinaryIO, topics: dict[bytes, Topic]) -> Iterator[Message]:
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header = _ros1_fields(file)
        if header["op"] == _CONNECTION:
            details = _ros1_fields(file)
            type_name = details["type"].decode().replace("/", "/msg/")  # as ROS 2 spells it
            topics[header["conn"]] = Topic(header["topic"].decode(), type_name, details["message_definition"].decode())
        elif header["op"] == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header["time"])
            yield topics[header["conn"]], seconds * 10**9 + nanoseconds, _ros1_block(file)
        elif header["op"] != _CHUNK:
            _ros1_block(file)
        elif header["compression"] == b"none":
            file.read(4)  # its size; the records simply follow, even if the chunk was never closed
        else:
            yield from _scan_ros1_records(io.BytesIO(_DECOMPRESS[header["compression"]](_ros1_block(file))), topics)


def _scan_ros1(path: Path) -> Iterator[Message]:
    with path.open("rb") as file:
        file.readline(32)
        yield from _scan_ros1_records(file, {})


_SCANNERS = {".mcap": _scan_mcap, ".db3": _scan_sqlite, ".bag": _scan_ros1, ".active": _scan_ros1}


def _plain_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() == ".zstd" else path.name)


def _scan_file(path: Path) -> Iterator[Message]:
    """ROS 2 may compress each file, or each message."""
    if (name := _plain_name(path)).name != path.name:
        with tempfile.TemporaryDirectory() as scratch:
            plain = Path(scratch) / name
            with path.open("rb") as source, plain.open("wb") as target, suppress(zstandard.ZstdError):
                zstandard.ZstdDecompressor().copy_stream(source, target)
            yield from _scan_file(plain)
        return
    scanner, decompressor = _SCANNERS[name.suffix.lower()], zstandard.ZstdDecompressor()
    for topic, time_ns, data in scanner(path):
        is_packed = scanner is not _scan_ros1 and data.startswith(_ZSTD_MAGIC)
        yield topic, time_ns, decompressor.decompressobj().decompress(data) if is_packed else data


class Bag:
    """`counts` gives each topic's number of messages."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.parent if path.name == "metadata.yaml" else path
        self.is_ros1 = _SCANNERS.get(path.suffix.lower()) is _scan_ros1 and not path.is_dir()
        self.counts: dict[Topic, int] = {}
        self._intact = True
        self._cut_short = False
        # A damaged file can fail in any way, in any of three libraries.
        try:
            self._check_listing()
            with self._reader() as reader:
                for c in reader.connections:
                    topic = Topic(c.topic, c.msgtype, c.msgdef.data)
                    self.counts[topic] = self.counts.get(topic, 0) + c.msgcount
        except Exception as error:
            self._intact, self.counts = False, {}
            for file in self._files()[:1] if not self.is_ros1 else ():
                _refuse_other_encodings(file)
            for topic, _, _ in self._scan():
                self.counts[topic] = self.counts.get(topic, 0) + 1
            if not self.counts:
                raise LogError(f"{path} is not a bag with readable messages: {' '.join(str(error).split())}") from None
            if self._cut_short or path.suffix.lower() != ".zstd":  # even a whole one has to be scanned
                log.warning(
                    "%s was not closed properly; using the %d messages that it holds", path, sum(self.counts.values())
                )

    def _files(self) -> list[Path]:
        """In order of recording. A crash during compression leaves a file in both forms, and the plain one whole."""
        kinds = _SCANNERS if self.is_ros1 else (".mcap", ".db3")
        found = sorted(self.path.iterdir(), reverse=True) if self.path.is_dir() else [self.path]
        files = {name: file for file in found if (name := _plain_name(file)).suffix.lower() in kinds}
        return [files[name] for name in sorted(files, key=lambda f: ([int(n) for n in re.findall(r"\d+", f.stem)], f))]

    def _check_listing(self) -> None:
        """After a crash, the metadata may name only the files that were closed."""
        if not self.path.is_dir():
            return
        listing = (self.path / "metadata.yaml").read_bytes()
        names = [_plain_name(file) for file in self._files()]
        listed = [name for name in names if os.fsencode(name) in listing]
        series = {name.stem.rpartition("_")[0] for name in listed} - {""}
        if any(name not in listed and name.stem.rpartition("_")[0] in series for name in names):
            raise LogError("metadata.yaml does not list every file")

    def _reader(self) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(self.path) if self.is_ros1 else rosbag2.Reader(self.path)

    def _scan(self) -> Iterator[Message]:
        for file in self._files():
            try:
                yield from _scan_file(file)
            except Exception as error:  # the damage ends this file
                if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                    raise LogError(f"{tempfile.gettempdir()} has no room for a copy of {file}; set TMPDIR") from None
                self._cut_short = True

    def messages(self, names: Collection[str]) -> Iterator[Message]:
        if not self._intact:
            yield from (message for message in self._scan() if message[0].name in names)
            return
        count = 0
        try:
            with self._reader() as reader:
                wanted = [c for c in reader.connections if c.topic in names]
                topics = {c.id: Topic(c.topic, c.msgtype, c.msgdef.data) for c in wanted}
                for connection, time_ns, data in reader.messages(wanted):
                    count += 1
                    yield topics[connection.id], time_ns, bytes(data)
        except Exception as error:
            log.warning("%s is damaged after %d messages, which are used: %s", self.path, count, error)


class Bags(Bag):
    """Bags that were recorded side by side, read as one."""

    def __init__(self, bags: Sequence[Bag]) -> None:
        self.path, self.is_ros1, self._bags = bags[0].path, bags[0].is_ros1, bags
        self.counts = sum((Counter(bag.counts) for bag in bags), Counter[Topic]())
        if any(bag.is_ros1 != self.is_ros1 for bag in bags):
            raise LogError("ROS 1 and ROS 2 bags cannot be read together; convert one with rosbags-convert")

    def messages(self, names: Collection[str]) -> Iterator[Message]:
        holders = [bag for bag in self._bags if any(topic.name in names for topic in bag.counts)]
        return heapq.merge(*(bag.messages(names) for bag in holders), key=lambda message: message[1])
