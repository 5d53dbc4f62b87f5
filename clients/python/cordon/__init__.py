"""Runs untrusted code in microVMs, as a client of the `cordon` program.

    print(cordon.run(["sort"], input="b\\na\\n").text)

    with cordon.Sandbox() as box:
        first = box.step("x = 6 * 7")
        box.step("del x")
        box.rollback(first)
        print(box.step("x").text)

    with cordon.Sandbox(image="node:22") as box:
        box.spawn("npx serve -l 3000")
        port = box.forward(3000)

A `Pool` keeps sandboxes started. `run_async`, `AsyncSandbox` and `AsyncPool` are for asyncio.
"""

from ._approvals import DRY_RUN, Deny, DryRun, Verdict, Write
from ._errors import (CannotRun, Closed, CordonError, Exited, Failed, LimitExceeded, NotebookError,
                      NotInstalled, Refused, RequestError, RolledBack, ShellError, Signaled,
                      StepOverflow, Stopped, TaskError, Timeout, TooLarge)
from ._jobs import AsyncJob, AsyncWatch, Job, Watch
from ._options import Options, find_program
from ._outcomes import Change, Checkpoint, Denial, Entry, Outcome, Result, Rollback, Step
from ._pool import AsyncPool, Pool
from ._run import run, run_async
from ._sandbox import AsyncSandbox, Sandbox
from ._specs import Spec, notebook

__all__ = [
    "AsyncJob", "AsyncPool", "AsyncSandbox", "AsyncWatch", "CannotRun", "Change", "Checkpoint",
    "Closed", "CordonError", "DRY_RUN", "Denial", "Deny", "DryRun", "Entry", "Exited", "Failed",
    "Job", "LimitExceeded", "NotInstalled", "NotebookError", "Options", "Outcome", "Pool",
    "Refused", "RequestError", "Result", "Rollback", "RolledBack", "Sandbox", "ShellError",
    "Signaled", "Spec", "Step", "StepOverflow", "Stopped", "TaskError", "Timeout", "TooLarge",
    "Verdict", "Watch", "Write", "find_program", "notebook", "run", "run_async",
]
