"""A Python notebook: it runs cells from stdin. The arguments are modules to import first.

As in Jupyter, cells share the module `__main__`, may use `await`, and show the value of a last
expression unless a semicolon follows it.

`cordon steps` and the clients send each cell as a frame: NUL, a tag, a space, the cell in base64,
and a newline. When the cell is done, or reads stdin, the notebook prints the tag between two NULs.
It does so on stdout, and on stderr too if the tag ends in "+". So neither end of a cell depends on
timing. Input that is no frame, as under `cordon run`, is a cell for each time that something
arrives.
"""

# It imports little, because every megabyte slows a warm start.
import _ast
import binascii
import io
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

READ_SIZE = 1 << 16
PAGE_SIZE = 4096
COROUTINE = 0x80  # inspect.CO_COROUTINE
FUTURE_FLAGS = 0x1FE0000  # those of all the features in __future__

REHEARSAL = b"""import os as _
_ = [f"{n * 7} {n / 2!r}" for n in range(6 * 7) if n not in {1: (2,)}]
del _
print(end=str(6 * 7)[:0], flush=True)"""

# Modules with a generator of their own, and the functions by which a program chooses its sequence.
GENERATORS = {"random": ("seed", "setstate"),
              "numpy.random": ("seed", "set_state", "set_bit_generator")}


class Client:
    """Whoever sends the cells. It gets descriptors of its own, out of the way of what cells do."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self._source = os.dup(0)
        self._stdout = os.dup(1)
        self._stderr = os.dup(2)
        self._received = bytearray()
        self._tag = b""

        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)

    def next_input(self) -> bytes | None:
        """Says that the last input is dealt with, and waits for the next. None is the end."""
        for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
            try:
                stream.flush()
            except (AttributeError, OSError, ValueError):
                pass  # a cell has closed it, or put something else in its place
        if self._tag.endswith(b"+"):
            os.write(self._stderr, b"\0%s\0" % self._tag)
        if self._tag:
            os.write(self._stdout, b"\0%s\0" % self._tag)
            self._tag = b""

        if not self._received and not self._receive():
            return None
        if self._received.startswith(b"\0"):
            return self._take_frame()
        return self._take_plain()

    def _receive(self) -> int:
        piece = os.read(self._source, READ_SIZE)
        self._received += piece
        return len(piece)

    def _take_frame(self) -> bytes | None:
        scanned = 0
        while (end := self._received.find(b"\n", scanned)) < 0:
            scanned = len(self._received)
            if not self._receive():
                return None

        # Before the last NUL lies only the start of a frame that a step's time-out cut short.
        frame = bytes(self._received[self._received.rindex(b"\0", 0, end) + 1:end])
        del self._received[:end + 1]
        self._tag, _, body = frame.partition(b" ")
        return binascii.a2b_base64(body)

    def _take_plain(self) -> bytes:
        # A read that ends on a page may have filled a buffer, with more to come.
        while len(self._received) % PAGE_SIZE == 0:
            if not select.select([self._source], [], [], 0.05)[0] or not self._receive():
                break
        plain = bytes(self._received)
        self._received.clear()
        return plain


class CellInput(io.RawIOBase):
    """What lies under sys.stdin: a cell that reads it ends its step, and gets the next input."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, room: "Any") -> int:
        while not self._unread:
            if os.getpid() != self._client.pid or (data := self._client.next_input()) is None:
                return 0
            self._unread = memoryview(data)
        size = min(len(room), len(self._unread))
        room[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size


class Randomness:
    """A checkpoint clones the generators in a process, so each cell gets fresh seeds.

    A generator that the program has seeded is left alone. To see that happen, this is a finder on
    sys.meta_path, and wraps a module's seeding functions before anything can import them by name.
    """

    def __init__(self) -> None:
        self._seed: dict[str, Any] = {}
        self._chosen: set[str] = set()
        for name in GENERATORS.keys() & sys.modules.keys():
            self._watch(name)

    def refresh(self) -> None:
        if add := getattr(sys.modules.get("_ssl"), "RAND_add", None):
            add(os.urandom(32), 32)
        for name in self._seed.keys() - self._chosen:
            self._seed[name]()

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        if name not in GENERATORS:
            return None
        finders: list[Any] = [finder for finder in sys.meta_path if finder is not self]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_watch(module: "Any") -> None:
                load(module)
                if module.__name__ == name:
                    self._watch(name)

            spec.loader.exec_module = load_and_watch
        return spec

    def _watch(self, name: str) -> None:
        module = sys.modules[name]
        if not hasattr(module, "seed"):  # the program's own module of that name
            return
        self._seed[name] = module.seed
        for function in GENERATORS[name]:
            if hasattr(module, function):
                setattr(module, function, self._noting(name, function, getattr(module, function)))

    def _noting(self, name: str, function: str, original: "Any") -> "Any":
        def call(*args: object, **keywords: object) -> object:
            result = original(*args, **keywords)
            if any(value is not None for value in (*args, *keywords.values())):
                self._chosen.add(name)
            else:
                self._chosen.discard(name)  # seed() asks for an unpredictable sequence
            return result

        call.__module__, call.__doc__ = name, original.__doc__
        call.__name__ = call.__qualname__ = function
        return call


class Cells:
    """The module in which cells run. It is `__main__`, where pickle looks for their functions."""

    def __init__(self) -> None:
        sys.modules["__notebook__"] = sys.modules["__main__"]
        sys.modules["__main__"] = type(sys)("__main__")
        self.variables = vars(sys.modules["__main__"])
        self.variables["__builtins__"] = sys.modules["builtins"]
        self._flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._count = 0
        self._sources: dict[str, str] = {}  # those that linecache has not been given yet
        self._loop: Any = None

    def run(self, source: bytes) -> None:
        """An exception is shown, and the notebook goes on. Only SystemExit ends it."""
        try:
            self.execute(source.decode().removeprefix("\ufeff"))
        except SystemExit:
            raise
        except BaseException as error:
            self.show(error)

    def rehearse(self) -> None:
        """Runs a cell that leaves no trace, so that a warm start holds the code that cells need."""
        self.run(REHEARSAL)
        self._count = 0
        self._sources.clear()

    def execute(self, source: str) -> None:
        """The value of a last expression goes to sys.displayhook."""
        name = "<blank cell>"
        if source.strip():
            self._count += 1
            name = f"<cell {self._count}>"
        self._sources[name] = source
        if "linecache" in sys.modules:  # it is too large to import for every task
            self._share_sources()

        module = compile(source, name, "exec", self._flags | _ast.PyCF_ONLY_AST)
        last = module.body[-1:]
        shows_value = last and isinstance(last[0], _ast.Expr) and not is_silenced(last[0], source)
        if shows_value:
            module.body.pop()

        self._evaluate(compile(module, name, "exec", self._flags))
        if shows_value:
            self._evaluate(compile(_ast.Interactive(last), name, "single", self._flags))

    def _evaluate(self, code: "Any") -> None:
        self._flags |= code.co_flags & FUTURE_FLAGS
        result = eval(code, self.variables)
        if code.co_flags & COROUTINE:
            import asyncio
            self._loop = self._loop or asyncio.new_event_loop()
            self._loop.run_until_complete(result)

    def _share_sources(self) -> None:
        """Tracebacks and `inspect` take a function's text from linecache."""
        import linecache
        for name, source in self._sources.items():
            lines = io.StringIO(source, newline=None).readlines()
            linecache.cache[name] = (len(source), None, lines, name)
        self._sources.clear()

    def show(self, error: BaseException) -> None:
        import traceback
        self._share_sources()
        frames = error.__traceback__
        while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
            frames = frames.tb_next
        traceback.print_exception(error.with_traceback(frames))


def is_silenced(statement: "Any", source: str) -> bool:
    line: bytes = source.encode().splitlines()[statement.end_lineno - 1]
    return line[statement.end_col_offset:].lstrip().startswith(b";")


def main() -> None:
    client = Client()
    stdin = io.TextIOWrapper(io.BufferedReader(CellInput(client)), "utf-8")
    vars(sys).update(stdin=stdin, __stdin__=stdin)
    randomness: Any = Randomness()
    sys.meta_path.insert(0, randomness)
    cells = Cells()

    modules = sys.argv[1:]
    del sys.argv[1:]
    for name in modules:
        cells.variables[name.partition(".")[0]] = __import__(name)
    sys.path.append("")  # last, so that a file in the current folder hides no library

    # A cell that is cut short has then shown its lines.
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True)
    cells.rehearse()

    while (source := client.next_input()) is not None:
        if not source:
            continue
        randomness.refresh()
        cells.run(source)
        if os.getpid() != client.pid:  # a child of fork has run past its cell's end
            return
        if "cell_plots" in sys.modules:
            sys.modules["cell_plots"].show()


if __name__ == "__main__":
    main()
