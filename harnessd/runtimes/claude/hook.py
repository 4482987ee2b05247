"""Runs inside the pane, where harnessd is not installed: hands a hook to the conductor and prints the answer.

Given a file name, it is Claude's external editor instead, and fills that file with the next message.
"""

import _socket  # `socket` takes longer to import than the rest of a hook takes to run
import sys
import time

_SOCKET = "/run/pane/hook.sock"
_BLOCK = 2
_GRACE_SECONDS = 3


def exchange(request: bytes) -> bytes:
    connection, pieces = _socket.socket(_socket.AF_UNIX), []
    try:
        connection.connect(_SOCKET)
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        while piece := connection.recv(65536):
            pieces.append(piece)
    finally:
        connection.close()
    answer = b"".join(pieces)
    if not answer.endswith(b"\0"):
        raise ConnectionError("no answer")
    return answer[:-1]


def main() -> int:
    try:
        answer = exchange(b'{"hook_event_name": "Editor"}' if sys.argv[1:] else sys.stdin.buffer.read())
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
