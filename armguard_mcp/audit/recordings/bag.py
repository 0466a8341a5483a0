"""MCAP files of ROS 2 messages, written and read by topic."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.stream_reader import StreamReader
from mcap.writer import Writer

from armguard_mcp.audit.errors import AuditError
from armguard_mcp.audit.recordings.definitions import definition
from armguard_mcp.audit.recordings.messages import Topic

_LARGEST_RECORD_BYTES = 256 << 20


class BagWriter:
    def __init__(self, file: BinaryIO, chunk_bytes: int) -> None:
        self._mcap = Writer(file, chunk_size=chunk_bytes)
        self._mcap.start(profile="ros2")
        self._schemas: dict[str, int] = {}
        self._channels: dict[Topic, int] = {}

    def add(self, topic: Topic, time_ns: int, data: bytes | bytearray, sequence: int = 0) -> None:
        channel = self._channels.get(topic) or self._register(topic)
        self._mcap.add_message(channel, time_ns, bytes(data), time_ns, sequence)

    def attach(self, name: str, media_type: str, time_ns: int, data: bytes) -> None:
        self._mcap.add_attachment(0, time_ns, name, media_type, data)

    def flush(self) -> None:
        """Hand all so far to the system, so that it outlasts this process."""
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._mcap.finish()  # type: ignore[no-untyped-call]

    def _register(self, topic: Topic) -> int:
        if topic.type not in self._schemas:
            self._schemas[topic.type] = self._mcap.register_schema(topic.type, "ros2msg", definition(topic.type))
        metadata = {"offered_qos_profiles": ""}  # as rosbag2 writes it: the default profile
        self._channels[topic] = self._mcap.register_channel(topic.name, "cdr", self._schemas[topic.type], metadata)
        return self._channels[topic]


def read_bag(path: Path) -> Iterator[tuple[Topic, records.Message]]:
    """Yield the messages in the order written. Of a file that is cut short, yield those that are whole.

    Raises:
        AuditError: The file cannot be opened or read.
    """
    types: dict[int, str] = {}
    topics: dict[int, Topic] = {}
    try:
        with path.open("rb") as file:
            for record in StreamReader(file, validate_crcs=True, record_size_limit=_LARGEST_RECORD_BYTES).records:
                if isinstance(record, records.Message):
                    yield topics[record.channel_id], record
                elif isinstance(record, records.Schema):
                    types[record.id] = record.name
                elif isinstance(record, records.Channel):
                    topics[record.id] = Topic(record.topic, types[record.schema_id])
                elif isinstance(record, records.DataEnd):
                    return
    except OSError as error:
        raise AuditError(f"cannot read the recording {path}: {error.strerror or error}") from error
    except Exception:  # The parsers raise whatever a torn end leads them into. Edits are the hash's to find.
        return
