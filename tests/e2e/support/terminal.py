"""A real pseudo-terminal, which is the controlling terminal of what runs on it."""

import fcntl
import os
import select
import struct
import termios
import time

from harness import CORDON, TIMEOUT, kill_group, start


class Terminal:
    def __init__(self, cordon):
        self.cordon = cordon
        self.master, self.slave = os.openpty()
        self.usual = self.modes()
        self.unread = b""
        self.process = None
        self.resize(24, 100)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)
        if self.process:
            kill_group(self.process)

    def start(self, *args, program=CORDON, **streams):
        streams = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave, **streams}
        self.process = start([program, *args], cwd=self.cordon.folder, env=self.cordon.env,
                             preexec_fn=self._become_controlling, **streams)
        return self.process

    def _become_controlling(self):
        fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0)

    def type(self, text):
        data = text.encode()
        while data:
            data = data[os.write(self.master, data):]

    def expect(self, text):
        """Waits until the text is shown, and returns all that was shown up to its end."""
        __tracebackhide__ = True
        deadline = time.monotonic() + TIMEOUT
        while text.encode() not in self.unread:
            ended = self.process.poll() is not None
            if select.select([self.master], [], [], 0.2)[0]:
                self.unread += os.read(self.master, 65536)
            else:
                assert not ended and time.monotonic() < deadline, f"no {text!r} in {self.unread!r}"
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode(errors="backslashreplace")

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.modes()[3] & termios.ICANON

    def wait(self):
        """Returns the exit status, once the terminal is seen to be as it was."""
        status = self.process.wait(TIMEOUT)
        assert self.modes() == self.usual
        return status
