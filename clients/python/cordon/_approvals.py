"""Held writes, as the `approve` callback sees and decides them."""

import dataclasses
import enum
from collections.abc import Awaitable, Callable

from ._outcomes import Json, get_bytes

REASON_MAX = 4096


@dataclasses.dataclass(frozen=True)
class DryRun:
    """The server's answer to a dry run; or else `error` says why there is none."""

    status: int | None
    body: bytes
    truncated: bool
    error: str | None


@dataclasses.dataclass(frozen=True)
class Write:
    """A request that waits for approval. The task chose its URL, headers and body."""

    id: int
    grant: str
    rule: str
    method: str
    url: str
    headers: list[tuple[str, bytes]]
    body: bytes
    digest: str
    can_dry_run: bool
    dry_run: DryRun | None = None


@dataclasses.dataclass(frozen=True)
class Deny:
    """A denial, with a reason for the log and the task."""

    reason: str

    def __bool__(self) -> bool:
        return False


class _Ask(enum.Enum):
    DRY_RUN = "dry_run"


DRY_RUN = _Ask.DRY_RUN
"""Makes the write's dry run. The callback is then asked once more, with `dry_run` set."""

Verdict = bool | Deny | _Ask
Approver = Callable[[Write], Verdict | Awaitable[Verdict]]


def write_of(event: Json) -> Write:
    headers = [(header["name"], get_bytes(header, "value")) for header in event["headers"]]
    return Write(event["id"], event["grant"], event["rule"], event["method"], event["url"], headers,
                 get_bytes(event, "body"), event["digest"], event["can_dry_run"])


def with_dry_run(write: Write, reply: Json) -> Write:
    return dataclasses.replace(write, dry_run=DryRun(
        reply.get("status"), get_bytes(reply, "body"), reply.get("truncated", False),
        reply.get("error", {}).get("message")))


def request_of(write: Write, verdict: object) -> Json:
    """Only True approves: the text "no" is true too."""
    request: Json = {"op": "deny", "id": write.id, "digest": write.digest}
    if verdict is True:
        request["op"] = "approve"
    elif verdict is DRY_RUN and not write.dry_run:
        request["op"] = "dry_run"
    elif isinstance(verdict, Deny):
        reason = str(verdict.reason).replace("\0", " ").encode(errors="replace")
        request["reason"] = reason[:REASON_MAX].decode(errors="ignore")
    return request
