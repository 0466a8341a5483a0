"""A worker process: it runs tasks until the guard closes its input."""

import logging
import os
import pickle
import struct
import sys
from typing import Any, BinaryIO

from armguard_mcp.errors import ArmguardError
from armguard_mcp.scheduling import use_ordinary_priority

LENGTH = struct.Struct("<Q")  # kept here, so that a worker imports no asyncio
NICENESS = 5


def main() -> None:
    use_ordinary_priority()
    os.nice(NICENESS)  # on a small machine, watching force comes before planning
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    subject = None
    while header := requests.read(LENGTH.size):
        try:
            message = pickle.loads(requests.read(*LENGTH.unpack(header)))
            if subject is None:
                build, *given = message
                subject = build(*given)
                _reply(replies, None, None)
            else:
                task, args, kwargs = message
                _reply(replies, task(subject, *args, **kwargs), None)
        except ArmguardError as error:
            _reply(replies, None, str(error))
        except BrokenPipeError:
            return
        except Exception as error:
            logging.getLogger(__name__).exception("a task failed")
            _reply(
                replies, None, f"the {sys.argv[1]} failed with {type(error).__name__}; the guard's log has the details"
            )


def _reply(replies: BinaryIO, result: Any, error: str | None) -> None:
    data = pickle.dumps((result, error), protocol=5)  # it keeps a read-only array read-only
    replies.write(LENGTH.pack(len(data)) + data)
    replies.flush()


if __name__ == "__main__":
    main()
