"""Runs cells from stdin, notebook-fashion. The arguments are modules to import first.

A cell is what arrives at once, so under `cordon steps` it is one step's input. Cells share their
variables, and the value of a last expression is printed.
"""

# It imports little, because every megabyte slows a warm start.
import _ast
import os
import select
import sys


def read_cell() -> bytes:
    # A read that ends on a page may have been cut short. Only then does it look for more, because
    # to the host a program that has asked for input and then sleeps has finished its step.
    cell = piece = os.read(0, 1 << 16)
    while piece and len(piece) % 4096 == 0 and select.select([0], [], [], 0.05)[0]:
        cell += (piece := os.read(0, 1 << 16))
    return cell


def reseed(own_seed: bool) -> None:
    """A checkpoint clones the generators inside a process; only the kernel's is made fresh."""
    if "ssl" in sys.modules:
        sys.modules["ssl"].RAND_add(os.urandom(32), 32)
    if "random" in sys.modules and not own_seed:
        sys.modules["random"].seed()
    if "numpy.random" in sys.modules and not own_seed:
        sys.modules["numpy.random"].seed()


def execute(source: str, variables: dict[str, object]) -> None:
    module = compile(source, "<cell>", "exec", _ast.PyCF_ONLY_AST)
    last = module.body[-1:]
    if last and isinstance(last[0], _ast.Expr):
        module.body.pop()
    else:
        last = []
    exec(compile(module, "<cell>", "exec"), variables)
    if last:
        exec(compile(_ast.Interactive(last), "<cell>", "single"), variables)


def main() -> None:
    variables: dict[str, object] = {"__name__": "__main__"}
    for name in sys.argv[1:]:
        variables[name.partition(".")[0]] = __import__(name)
    # A cell that is cut short has then shown its lines. This also gets the compiler ready.
    execute("import sys; sys.stdout.reconfigure(line_buffering=True); print(end='')", {})
    own_seed = False
    while source := read_cell().decode(errors="replace"):
        reseed(own_seed)
        own_seed = own_seed or any(call in source for call in ("seed(", "setstate(", "set_state("))
        try:
            execute(source, variables)
        except Exception as error:
            import traceback
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != "<cell>":
                frames = frames.tb_next
            traceback.print_exception(error.with_traceback(frames))
        if "cell_plots" in sys.modules:
            sys.modules["cell_plots"].show()
        sys.stdout.flush()
        sys.stderr.flush()


main()
