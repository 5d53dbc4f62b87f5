"""One exception for each cause."""

from ._outcomes import Outcome

STDERR_SHOWN = 1000


class CordonError(Exception):
    """The base of all the others."""


class NotInstalled(CordonError):
    """The cordon program was not found, or cannot be started."""


class Closed(CordonError):
    """The sandbox is not open."""


class TooLarge(CordonError):
    """The task gave more than the option `max_bytes` allows."""


class NotebookError(CordonError):
    """The call needs a notebook that waits for a cell, and the sandbox has none."""


class ShellError(CordonError):
    """The sandbox has no shell, or its shell has ended, does not answer or talks nonsense."""


class RolledBack(CordonError):
    """A rollback has gone back to before this job or call began."""


class RequestError(CordonError):
    """cordon refused a request, and the task is as it was. `code` is the protocol's."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class TaskError(CordonError):
    """A task, step or command did not end well. `outcome` has its output."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        Exception.__init__(self, message)
        self.outcome = outcome

    def __reduce__(self) -> tuple[type, tuple[str, Outcome]]:
        return type(self), (str(self), self.outcome)


class Exited(TaskError):
    """The program exited with a status other than 0."""


class Signaled(TaskError):
    """A signal ended the program."""


class LimitExceeded(TaskError):
    """The task reached one of its limits."""

    @property
    def limit(self) -> str:
        """Its name, such as `memory`, `time` or `output`."""
        return str(self.outcome.details["limit"])


class CannotRun(TaskError):
    """The program does not exist, or is not one that can be run."""


class Refused(TaskError):
    """The guest was not started: the spec, an option or the host is at fault."""


class Failed(TaskError):
    """cordon, the host or the guest kernel failed, or outputs or records were lost."""


class Stopped(TaskError):
    """The task was stopped or killed from outside."""


class Timeout(TaskError, TimeoutError):
    """The `timeout` of a call has passed."""


class StepOverflow(TaskError):
    """A step was paused because it has 16 MiB of output. An empty step lets it go on."""


CAUSES: dict[str, tuple[type[TaskError], str]] = {
    "exit": (Exited, "the program exited with status {exit}"),
    "signal": (Signaled, "the program was ended by signal {signal}"),
    "limit": (LimitExceeded, "the task reached a limit"),
    "missing": (CannotRun, "the program does not exist"),
    "cannot_run": (CannotRun, "the program cannot be run"),
    "refused": (Refused, "cordon refused the task"),
    "interrupt": (Stopped, "cordon got signal {signal}"),
    "stop": (Stopped, "the task was stopped"),
    "killed": (Stopped, "cordon ended with status {exit}, and left no result"),
    "timeout": (Timeout, "the time-out has passed"),
    "full": (StepOverflow, "the step has 16 MiB of output; an empty step lets it go on"),
}


def error_of(outcome: Outcome) -> TaskError:
    kind, wording = CAUSES.get(outcome.ended_by, (Failed, "the task ended by {by}"))
    message = outcome.details.get("message") or wording.format(
        exit=outcome.exit, signal=outcome.details.get("signal"), by=outcome.ended_by)
    if "message" not in outcome.details and outcome.stderr:
        # The guest wrote it, so it is quoted: a traceback may reach a terminal or a log.
        message += f"; stderr ends {outcome.stderr[-STDERR_SHOWN:].decode(errors='replace')!r}"
    return kind(message, outcome)


def judge(outcome: Outcome, check: bool) -> None:
    """Without `check`, it raises only for what is none of the program's doing."""
    if outcome.ended_by in ("idle", "until") or (outcome.ended_by, outcome.exit) == ("exit", 0):
        return
    error = error_of(outcome)
    if check or isinstance(error, (Refused, Failed, Stopped)):
        raise error
