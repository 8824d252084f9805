"""smcctl doctor, on a kernel that lacks something. A seccomp filter stands in for that kernel."""

import ctypes
import errno
import socket
import struct
import unittest

from tests.smcctl import ctl

GETSOCKOPT, SO_BUF_LOCK = 55, 72
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_AT, LEVEL_AT, OPTION_AT = 0, 24, 32  # In struct seccomp_data.
ALLOW, FAIL = 0x7FFF0000, 0x00050000
SET_NO_NEW_PRIVS, SET_SECCOMP, MODE_FILTER = 38, 22, 2


def forget_buffer_locks():
    rules = [
        *[(LOAD, 0, 0, CALL_AT), (JUMP_IF_EQUAL, 0, 5, GETSOCKOPT)],
        *[(LOAD, 0, 0, LEVEL_AT), (JUMP_IF_EQUAL, 0, 3, socket.SOL_SOCKET)],
        *[(LOAD, 0, 0, OPTION_AT), (JUMP_IF_EQUAL, 0, 1, SO_BUF_LOCK)],
        *[(RETURN, 0, 0, FAIL | errno.ENOPROTOOPT), (RETURN, 0, 0, ALLOW)],
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    assert prctl(SET_SECCOMP, MODE_FILTER, program, 0, 0) == 0


class OldKernelTest(unittest.TestCase):
    def test_without_buffer_locks_it_works_and_says_what_is_lost(self):
        listed = ctl.listing("doctor", preexec_fn=forget_buffer_locks)
        findings = {finding["check"]: finding for finding in listed}
        self.assertEqual(findings["connection"]["status"], "ok")
        self.assertIn("SO_BUF_LOCK", findings["send_buffer"]["detail"])
        self.assertIn("5.15", findings["send_buffer"]["remedy"])


if __name__ == "__main__":
    ctl.main()
