"""Runs a program on a pseudo-terminal, and types at it as a user would."""

import fcntl
import os
import re
import select
import subprocess
import termios

CTRL_C = "\x03"
CTRL_D = "\x04"
PATIENCE = 120  # Seconds. It only bounds a test that has already failed.


class Terminal:
    """What is typed is not echoed, so all that it shows is the program's."""

    def __init__(self, command, stdout=None, env=None):
        self._master, slave = os.openpty()
        mode = termios.tcgetattr(slave)
        mode[1] &= ~termios.OPOST
        mode[3] = mode[3] & ~termios.ECHO | termios.NOFLSH
        termios.tcsetattr(slave, termios.TCSANOW, mode)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=slave,
            stdout=stdout or slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def type(self, text):
        os.write(self._master, text.encode())

    def _read_more(self):
        assert select.select([self._master], [], [], PATIENCE)[0], f"stuck at {self._unread}"
        try:
            self._unread += os.read(self._master, 65536)
        except OSError:  # The program has ended.
            return False
        return True

    def read_until(self, pattern):
        """Returns what came before the pattern, and skips the pattern itself."""
        while not (match := re.search(pattern.encode(), self._unread)):
            assert self._read_more(), f"ended without {pattern!r}: {self._unread}"
        before, self._unread = self._unread[: match.start()], self._unread[match.end() :]
        return before.decode()

    def finish(self):
        """Waits for the program's end, and returns its status and the rest of what it showed."""
        while self._read_more():
            pass
        return self.process.wait(), self._unread.decode()
