"""A task that makes the HTTP requests that a test dictates, for tests of the launcher's network."""

import json
import socket

import pytest

from harness import TIMEOUT, finish, wait_until

# Each line of stdin is "METHOD PATH BODY", sent at once on a thread of its own; its answer is the
# line "STATUS BODY". "NOISE" prints for ever, "SPIN" computes for ever, and "QUIT" does not wait.
SOURCE = r"""
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static struct addrinfo *server;
static char *port;
static void *obey(void *argument)
{
    char *body = argument, *method = strsep(&body, " "), *path = strsep(&body, " ");
    while (!strcmp(method, "NOISE")) write(1, "\033[2Jnoise\n", 10), usleep(1000);
    while (!strcmp(method, "SPIN")) {}
    if (!strcmp(method, "QUIT")) _exit(0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    connect(fd, server->ai_addr, server->ai_addrlen);
    dprintf(fd, "%s %s HTTP/1.1\r\nHost: api.test:%s\r\nConnection: close\r\n", method, path, port);
    if (body) dprintf(fd, "Content-Length: %zu\r\n", strlen(body));
    dprintf(fd, "\r\n%s", body ?: "");
    char reply[9999] = "HTTP/1.1 000\r\n\r\n";
    fread(reply, 1, sizeof reply - 1, fdopen(fd, "r"));
    char *text = strstr(reply, "\r\n\r\n") + 4;
    for (char *at = text; (at = strpbrk(at, "\r\n"));) *at = ' ';
    dprintf(1, "%.3s %s\n", reply + 9, text);
    return NULL;
}
int main(int argc, char **argv)
{
    getaddrinfo("api.test", port = argv[1], &(struct addrinfo){.ai_family = AF_INET}, &server);
    pthread_t thread;
    for (char *line; scanf(" %m[^\n]", &line) == 1;) pthread_create(&thread, NULL, obey, line);
    pthread_exit(NULL);
}
"""

RULES = {"read": ["GET /open/**"],
         "write": ["POST /**", {"rule": "PUT /**", "dry_run": "dryRun=All"}]}


class Control:
    """A client of the control protocol."""

    def __init__(self, path):
        wait_until(path.exists)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")
        self.events = []

    def reply(self):
        while "event" in (line := json.loads(self.lines.readline())):
            self.events.append(line)
        return line

    def ask(self, op, **members):
        self.socket.sendall(json.dumps({"op": op, **members}).encode() + b"\n")
        return self.reply()

    def event(self):
        return self.events.pop(0) if self.events else json.loads(self.lines.readline())

    def close(self):
        self.lines.close()
        self.socket.close()


class ClientTask:
    def __init__(self, cordon, mock):
        self.cordon, self.mock = cordon, mock
        self.log = cordon.folder / "log.jsonl"
        self.process = None
        self.configure()

    def configure(self, grant=None, **keys):
        grants = {"api": self.mock.grant(self.cordon, **{**RULES, **(grant or {})})}
        self.spec = self.cordon.spec(self.cordon.compile(SOURCE), args=[str(self.mock.port)],
                                     grants={**grants, **keys.pop("grants", {})}, **keys)

    def arguments(self, *options):
        return ["run", "--trust", "--log", self.log, "--result", "result.json", *options, self.spec]

    def start(self, *options, **popen):
        self.process = self.cordon.start(*self.arguments(*options), **popen)
        return self.process

    def start_controlled(self, *options):
        self.start("--control", "s", *options)
        control = self.connect()
        assert control.ask("status")["ok"]
        return control

    def connect(self):
        return Control(self.cordon.folder / "s")

    def send(self, line):
        self.process.stdin.write(line.encode(errors="surrogateescape") + b"\n")
        self.process.stdin.flush()

    def answer(self):
        return self.process.stdout.readline().decode()

    def request(self, line):
        self.send(line)
        return self.answer()

    def finish(self, status=0):
        __tracebackhide__ = True
        return finish(self.process).expect(status)

    def script(self, text):
        return self.cordon.write(self.cordon.new_path("script").name, f"#!/bin/sh\n{text}\n", 0o755)

    def records(self, event=None):
        records = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [record for record in records if event in (None, record["event"])]

    def result(self):
        return json.loads((self.cordon.folder / "result.json").read_text())

    def seen(self):
        return [f"{request.method} {request.target}" for request in self.mock.requests]


@pytest.fixture
def task(cordon, mock):
    return ClientTask(cordon, mock)
