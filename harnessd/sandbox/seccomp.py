"""A system call filter for the ways out that mounts and namespaces leave open."""

import errno
import functools
import os
import stat
import struct

from harnessd.sandbox.bounds import SandboxUnavailable

# Classic BPF, and what the kernel gives it: the call's number, the architecture, then the arguments.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000
_CLONE_NEWUSER = 0x10000000

# Each machine's tag in the kernel, and its column of _NUMBERS.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1), "riscv64": (0xC00000F3, 1)}
_NUMBERS = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "clone": (56, 220),
    "clone3": (435, 435),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "prlimit64": (302, 261),
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "request_key": (249, 218),
    "unshare": (272, 97),
}

# The user's keyrings hold secrets. The rest keep their arguments where a filter cannot see them, and
# programs fall back to the older calls.
_ABSENT = ("add_key", "request_key", "keyctl", "clone3", "openat2", "io_uring_setup")
_MODE_ARGUMENT = {
    **dict.fromkeys(("chmod", "fchmod", "creat", "mknod"), 1),
    **dict.fromkeys(("fchmodat", "fchmodat2", "mknodat", "open"), 2),
    "openat": 3,
}
# The call, its argument, and the test on which it is refused.
_REFUSED = (
    # In a user namespace of its own, a command could shed the mounts that hold files in place.
    ("clone", 0, _IF_ANY_BIT, _CLONE_NEWUSER),
    ("unshare", 0, _IF_ANY_BIT, _CLONE_NEWUSER),
    # Process 1 takes all the others with it when the harness dies, so it must not be tampered with.
    ("ptrace", 1, _IF_EQUAL, 1),
    ("prlimit64", 0, _IF_EQUAL, 1),
    ("process_vm_writev", 0, _IF_EQUAL, 1),
    # A set-user-ID program left in the directory would give the harness's account to any local user.
    *((call, argument, _IF_ANY_BIT, stat.S_ISUID) for call, argument in _MODE_ARGUMENT.items()),
)


@functools.cache
def program() -> bytes:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise SandboxUnavailable(f"the sandbox does not support {machine}", f"Use {', '.join(_MACHINES)}")
    architecture, column = _MACHINES[machine]
    numbers = {call: number for call, row in _NUMBERS.items() if (number := row[column])}
    absent = _step(_RETURN, _FAIL | errno.ENOSYS)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, architecture, if_true=1), absent]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, if_false=1), absent]
    for call in _ABSENT:
        steps += [_step(_IF_EQUAL, numbers[call], if_false=1), absent]
    for call, argument, test, value in _REFUSED:
        if call in numbers:
            steps += [
                _step(_IF_EQUAL, numbers[call], if_false=4),
                _step(_LOAD, _ARGUMENTS + 8 * argument),
                _step(test, value, if_false=1),
                _step(_RETURN, _FAIL | errno.EPERM),
                _step(_RETURN, _ALLOW),
            ]
    return b"".join((*steps, _step(_RETURN, _ALLOW)))


def _step(operation: int, operand: int, *, if_true: int = 0, if_false: int = 0) -> bytes:
    """One instruction. A jump counts the instructions that it skips."""
    return struct.pack("=HBBI", operation, if_true, if_false, operand)
