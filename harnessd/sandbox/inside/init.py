"""Process 1 of the sandbox. It starts the commands that the conductor sends, and reports how they end.

When it exits, the kernel ends every other process. Requests are marshalled tuples on a SEQPACKET socket.
Replies are plain text, so that the conductor never unmarshals anything that comes out of the sandbox.
"""

import _socket
import ctypes
import marshal
import os
import resource
import select
import signal
import struct
import sys
import time

from harnessd.sandbox.inside.watchdog import FIRST_TAG, RLIMIT_TAG, Watchdog, kill_tagged

_MAX_REQUEST_BYTES = 1 << 18
_PR_SET_DUMPABLE = 4
_LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 444, 445, 446
_LANDLOCK_REFER = 1 << 13
_libc = ctypes.CDLL(None)


class Init:
    def __init__(self, conductor: _socket.socket) -> None:
        self._conductor = conductor
        self._environment, umask, self._max_processes, proxy_port, limits = self._receive()[0]
        os.umask(umask)
        self._watchdog = Watchdog(*limits)
        self._ruleset = _landlock_ruleset()
        self._tag = FIRST_TAG
        self._running = 0  # the process id of the command that the conductor waits for
        self._may_leave_processes = True
        self._has_children = False
        # Process 1 gets only the signals that it handles, so a command can neither stop nor kill it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._mount_table = os.open("/proc/self/mountinfo", os.O_RDONLY)
        self._mounts = _mount_points()
        self._say_ready(proxy_port)

    def serve(self) -> None:
        while True:
            timeout = max(0, self._watchdog.due - time.monotonic()) if self._has_children else None
            sources = [self._conductor.fileno(), self._child_ended]
            ready, _, remounted = select.select(sources, [], [self._mount_table], timeout)
            # When the host replaces a file by rename, Linux drops the mount that was hiding or protecting it.
            if remounted and self._mounts - _mount_points():
                return
            if self._child_ended in ready:
                os.read(self._child_ended, 4096)
                self._reap()
            if self._conductor.fileno() in ready:
                request, descriptors = self._receive()
                if request[0] == "run":
                    self._start(descriptors, *request[1:])
                else:
                    kill_tagged(self._tag)
            if self._has_children and time.monotonic() >= self._watchdog.due:
                self._watchdog.check(self._tag)

    def _say_ready(self, proxy_port: int) -> None:
        """The proxy's socket has to be made here, in the sandbox's network namespace."""
        passed = []
        if proxy_port:
            listener = _socket.socket()
            listener.bind(("127.0.0.1", proxy_port))
            listener.listen(_socket.SOMAXCONN)
            passed = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))]
        self._conductor.sendmsg([b"ready"], passed)

    def _receive(self) -> "tuple[tuple, list[int]]":  # type: ignore[type-arg]
        space = _socket.CMSG_SPACE(8)
        data, passed, _, _ = self._conductor.recvmsg(_MAX_REQUEST_BYTES, space, _socket.MSG_CMSG_CLOEXEC)
        if not data:
            os._exit(0)
        return marshal.loads(data), [fd for _, _, fds in passed for (fd,) in struct.iter_unpack("i", fds)]

    def _start(self, outputs: "list[int]", command: bytes, variables: "dict[str, str]", lasts: bool) -> None:
        self._tag -= 1
        self._may_leave_processes = lasts
        largest_file = self._watchdog.begin_command()
        try:
            self._running = os.fork()
            if not self._running:
                self._become(command, {**self._environment, **variables}, outputs, largest_file)
            self._has_children = True
        except OSError as error:
            self._conductor.send(f"126 the command could not start: {error.strerror}".encode())
        for descriptor in outputs:
            os.close(descriptor)

    def _become(self, command: bytes, variables: "dict[str, str]", outputs: "list[int]", size: int) -> None:
        try:
            os.dup2(outputs[0], 1)
            os.dup2(outputs[1], 2)
            os.setsid()  # so that `kill 0` spares the servers of earlier commands
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that
                signal.signal(number, signal.SIG_DFL)
            resource.setrlimit(RLIMIT_TAG, (self._tag, self._tag))
            _lower_limit(resource.RLIMIT_CORE, 0)
            _lower_limit(resource.RLIMIT_NPROC, self._max_processes)
            _lower_limit(resource.RLIMIT_FSIZE, size)
            if self._ruleset >= 0 and _libc.syscall(_LANDLOCK_RESTRICT, self._ruleset, 0):
                raise OSError("Landlock refused the command")
            os.execve("/bin/bash", [b"/bin/bash", b"-c", b"--", command, b"bash"], variables)
        except BaseException as error:
            os.write(2, f"the command could not start: {error}\n".encode())
        finally:
            os._exit(126)

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self._has_children = False
                return
            if not pid:
                return
            if pid == self._running:
                self._running = 0
                self._report(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))

    def _report(self, code: int) -> None:
        if not self._may_leave_processes:
            kill_tagged(self._tag)
        self._conductor.send(f"{code} {self._watchdog.end_command(code)}".encode())


def _mount_points() -> "set[bytes]":
    with open("/proc/self/mountinfo", "rb") as table:
        return {line.split()[4] for line in table}


def _lower_limit(which: int, value: int) -> None:
    hard = resource.getrlimit(which)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(which, (value, value))


def _landlock_ruleset() -> int:
    """A ruleset that forbids nothing, or -1 before Linux 5.19.

    Each command enters it anew, and so gets a Landlock domain of its own. A process cannot trace one in
    another domain, or open its descriptors in /proc, as it would need to in order to forge its output.
    """
    ruleset: int = _libc.syscall(_LANDLOCK_CREATE, struct.pack("Q", _LANDLOCK_REFER), ctypes.c_size_t(8), 0)
    if ruleset >= 0:
        root = os.open("/", os.O_PATH)
        _libc.syscall(_LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", _LANDLOCK_REFER, root), 0)
        os.close(root)
    return ruleset


def main() -> None:
    # Commands run as the same user. This keeps them out of this process's memory and descriptors.
    if _libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("process 1 cannot protect itself")
    conductor = _socket.socket(fileno=int(sys.argv[1]))
    os.set_inheritable(conductor.fileno(), False)
    Init(conductor).serve()
