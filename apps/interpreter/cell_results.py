"""Runs cells as cells.py does, and reports what they give as the messages of E2B's interpreter.

`cordon serve` starts this. Each line on stdin is a request, as JSON. Each line on stdout is the
request's tag, a space and a message; the tag alone ends its execution. What a cell or its children
write to stdout and stderr goes to pipes, which a thread turns into messages.
"""

import base64
import builtins
import codecs
import contextlib
import io
import json
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

import cell_charts
import cells

# E2B's name for a format, and the method by which an object offers it to IPython.
FORMATS = {"html": "_repr_html_", "markdown": "_repr_markdown_", "svg": "_repr_svg_",
           "png": "_repr_png_", "jpeg": "_repr_jpeg_", "pdf": "_repr_pdf_",
           "latex": "_repr_latex_", "json": "_repr_json_", "javascript": "_repr_javascript_"}
READ_SIZE = 1 << 16


class Reporter:
    """The one writer of messages. Output that was written earlier always comes before a result."""

    def __init__(self) -> None:
        self.tag = ""
        self._sink = os.fdopen(os.dup(1), "w", encoding="ascii")
        self._lock = threading.RLock()
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        for fd, name in (1, "stdout"), (2, "stderr"):
            reader, writer = os.pipe()
            os.dup2(writer, fd)
            os.close(writer)
            os.set_blocking(reader, False)
            self._pipes[reader] = name, codecs.getincrementaldecoder("utf-8")("replace")
        threading.Thread(target=self._relay, daemon=True).start()

    def send(self, kind: str, **members: object) -> None:
        self._after_output(" " + json.dumps({"type": kind, **members}, allow_nan=False))

    def finish(self) -> None:
        self._after_output("")

    def _after_output(self, text: str) -> None:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()

        with uninterrupted(), self._lock:
            self._drain()
            self._write(text)

    def _write(self, text: str) -> None:
        self._sink.write(f"{self.tag}{text}\n")
        self._sink.flush()

    def _drain(self) -> None:
        """One read takes all that a pipe holds."""
        for reader, (name, decoder) in self._pipes.items():
            with contextlib.suppress(BlockingIOError):
                if text := decoder.decode(os.read(reader, READ_SIZE)):
                    self._write(" " + json.dumps({"type": name, "text": text}))

    def _relay(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        while select.select(list(self._pipes), [], [])[0]:
            with self._lock:
                self._drain()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def variables(added: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in added}
    os.environ.update(added)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def plain(value: object) -> object:
    """As JSON can hold it. NaN and the infinities become null."""
    def convert(other: Any) -> object:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.loads(json.dumps(value, default=convert), parse_constant=lambda _: None)


def describe(value: Any) -> dict[str, object]:
    """Each format that the value has. One that fails to render is left out."""
    if cell_charts.is_figure(value):
        return describe_figure(value)

    formats: dict[str, object] = {"text": repr(value)}
    for name, method in FORMATS.items():
        with contextlib.suppress(Exception):
            shown = getattr(type(value), method)(value)
            shown = shown[0] if isinstance(shown, tuple) else shown
            if shown is not None:
                is_binary = isinstance(shown, bytes)
                formats[name] = base64.b64encode(shown).decode() if is_binary else plain(shown)

    with contextlib.suppress(Exception):
        if isinstance(value, (dict, list)):
            formats["json"] = plain(value)
        elif type(value).__name__ == "DataFrame":
            formats["data"] = plain(value.to_dict(orient="list"))
    return formats


def describe_figure(figure: Any) -> dict[str, object]:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_fig(figure)

    formats = {"text": repr(figure), "png": base64.b64encode(image.getvalue()).decode()}
    return {**formats, "chart": plain(cell_charts.describe(figure))}


class Backend:
    """Makes matplotlib's backend module when that is imported, so that pyplot.show() reports."""

    NAME = "cell_backend"

    def __init__(self, show: Callable[[], None]) -> None:
        self._show = show

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name == self.NAME else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        vars(module).update(FigureCanvas=FigureCanvasAgg, show=self._show)


class Interpreter:
    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), encoding="utf-8")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._reporter = Reporter()
        self._cells = cells.Cells()
        self._count = 0
        self._randomness: Any = cells.Randomness()
        sys.meta_path.insert(0, self._randomness)

        sys.displayhook = self._show_last_value
        vars(builtins).update(display=self._display)
        backend: Any = Backend(self._show_figures)
        sys.meta_path.append(backend)
        os.environ["MPLBACKEND"] = f"module://{Backend.NAME}"

    def serve(self) -> None:
        pid = os.getpid()
        for line in self._requests:
            request = json.loads(line)
            self._reporter.tag = request["tag"]
            self._count += 1
            self._randomness.refresh()
            with variables(request.get("env_vars") or {}):
                self._run(request["code"])
            if os.getpid() != pid:  # a child of fork has run past its cell's end
                os._exit(0)
            self._reporter.finish()

    def _run(self, code: str) -> None:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                self._reporter.send("number_of_executions", execution_count=self._count)
                self._cells.execute(code)
                self._show_figures()
            finally:
                signal.signal(signal.SIGINT, lambda *_: None)
        except BaseException as error:
            with contextlib.redirect_stderr(io.StringIO()) as traceback:
                self._cells.show(error)
            self._reporter.send("error", name=type(error).__name__, value=str(error),
                                traceback=traceback.getvalue())

    def _show_last_value(self, value: object) -> None:
        if value is not None:
            self._cells.variables["_"] = value
            self._reporter.send("result", is_main_result=True, **describe(value))

    def _display(self, *values: object) -> None:
        for value in values:
            self._reporter.send("result", is_main_result=False, **describe(value))

    def _show_figures(self, block: bool | None = None) -> None:
        if helpers := sys.modules.get("matplotlib._pylab_helpers"):
            try:
                self._display(*(each.canvas.figure for each in helpers.Gcf.get_all_fig_managers()))
            finally:
                helpers.Gcf.destroy_all()


def main() -> None:
    del sys.argv[1:]
    signal.signal(signal.SIGINT, lambda *_: None)
    interpreter = Interpreter()
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    interpreter.serve()
