"""Three `tcp` grants on one port, each of which leads to a server that says its name."""

import contextlib
import socket

from servers import Server

HOSTS = {"a": "a.test", "b": "b.test", "c": "*.c.test"}


@contextlib.contextmanager
def named_servers():
    """Yields the port, and the grants."""
    with contextlib.ExitStack() as stack:
        port, grants = 0, {}
        for number, (name, pattern) in enumerate(HOSTS.items(), 1):
            address = f"127.0.0.{number}"
            listener = socket.create_server((address, port))
            port = listener.getsockname()[1]
            stack.enter_context(Server(lambda peer, name=name: peer.sendall(name.encode()),
                                       listener=listener))
            grants[name] = {"tcp": f"{pattern}:{port}", "address": address}
        yield port, grants


def remember(*names):
    """A line for the shell that keeps the address of each name in $at0, $at1 and so on."""
    return "".join(f"at{index}=$(nslookup -type=a {name} | sed -n 's/^Address: *//p' | tail -1); "
                   for index, name in enumerate(names)) + "\n"


def dial(port, *hosts):
    """A line that prints who answers at each host, or "refused"."""
    return "".join(f"echo $(nc {host} {port} </dev/null 2>/dev/null || echo refused); "
                   for host in hosts) + "\n"
