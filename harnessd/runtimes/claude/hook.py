"""Runs inside the pane, where harnessd is not installed: hands a hook to the conductor and prints the answer.

Given a file name, it is Claude's external editor instead, and fills that file with the next message.
"""

import socket
import sys
import time

_SOCKET = "/run/pane/hook.sock"
_BLOCK = 2
_GRACE_SECONDS = 3


def _exchange(request: bytes) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(_SOCKET)
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        answer = connection.makefile("rb").read()
    if not answer.endswith(b"\0"):
        raise ConnectionError("no answer")
    return answer[:-1]


def main() -> int:
    try:
        answer = _exchange(b'{"hook_event_name": "Editor"}' if sys.argv[1:] else sys.stdin.buffer.read())
    except OSError as error:
        # The pane is about to end. Until then, a refusal would only make Claude ask its model again.
        time.sleep(_GRACE_SECONDS)
        print(f"harnessd is not there: {error}", file=sys.stderr)
        return _BLOCK
    with open(sys.argv[-1] if sys.argv[1:] else sys.stdout.fileno(), "wb") as output:
        output.write(answer)
    return 0


if __name__ == "__main__":
    sys.exit(main())
