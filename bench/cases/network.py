"""A grant, beside a direct connection to the same server on loopback."""

import socket

from bench.harness import Bench
from bench.results import Failure
from bench.timing import CORDON, PROGRAMS, Command, Words

NGINX_CONF = """
daemon off; master_process off; pid pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path scratch; proxy_temp_path scratch; fastcgi_temp_path scratch;
    uwsgi_temp_path scratch; scgi_temp_path scratch;
    access_log off; keepalive_requests 100000;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3;
        ssl_certificate ca.pem; ssl_certificate_key key.pem;
        return 200 hello;
    }}
}}
"""
# Clients dial this address for documentation, and cordon and pasta send them to loopback.
GATEWAY = "192.0.2.1"
PASTA = ["pasta", "--foreground", "--quiet", "--config-net", "--ipv4-only", "--runas", "0",
         "--interface", "outside", "--address", "192.0.2.2", "--netmask", "24",
         "--gateway", GATEWAY, "--no-udp", "--no-icmp", "--dns", "none", "--search", "none",
         "--tcp-ports", "none", "--tcp-ns", "none", "--udp-ports", "none", "--udp-ns", "none", "--"]
# pasta needs an interface to copy its settings from. This one leads nowhere.
NAMESPACE = 'ip link set lo up && ip link add outside type veth && exec "$@"'


def https(bench: Bench) -> None:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    ca, secret = bench.disk / "ca.pem", bench.disk / "secret"
    bench.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
              "-nodes", "-keyout", bench.disk / "key.pem", "-out", ca, "-subj", "/CN=web.test",
              "-addext", "subjectAltName=DNS:web.test")
    (bench.disk / "nginx.conf").write_text(NGINX_CONF.format(port=port))
    secret.write_text("a-secret-to-add-and-redact")
    url = f"https://web.test:{port}"
    grants = {"web": {"url": url, "address": "127.0.0.1", "ca": ca, "read": ["GET /**"],
                      "secret": {"basic": "me"}}}
    direct: Words = ["curl", "-sSf", "--cacert", ca, "--resolve", f"web.test:{port}:127.0.0.1"]
    run: Words = [CORDON, "run", "--trust", "--secret", f"web=file:{secret}"]
    curl = bench.image("curl", program="/usr/bin/curl", args=["-sSf"], grants=grants)

    def requests(count: int) -> list[Command]:
        urls, bodies = f"{url}/[1-{count}]", b"hello" * count
        return [Command("native", [*direct, urls], prints=bodies),
                Command("cordon", [*run, curl, "--", urls], "native", prints=bodies)]

    with bench.server("nginx", "-e", "stderr", "-p", bench.disk, "-c", "nginx.conf"):
        bench.run(*direct, "--retry", "5", "--retry-connrefused", url)
        first = bench.measure("The first HTTPS request, with curl", requests(1), 100, seconds=10)
        many = bench.size(1000, 100)
        bench.measure(f"{many:,} HTTPS requests on one connection", requests(many), 5, seconds=5)
    bench.target("First HTTPS request through a grant",
                 first["cordon"].p50_ms - first["native"].p50_ms, "≤", 12, "ms over native")
    bench.measure("What loading curl costs: `curl --version`, with no network", [
        Command("native", ["curl", "--version"]),
        Command("cordon", [CORDON, "run", "--without", "web", curl, "--", "--version"], "native"),
    ], rounds=100, seconds=5)
    empty = PROGRAMS / "empty"
    bench.measure("An empty program, with and without a grant", [
        Command("no grant", [CORDON, "run", bench.image("plain", program=empty)]),
        Command("a `url` grant", [*run, bench.image("granted", program=empty, grants=grants)],
                "no grant")], rounds=100, seconds=4)


def tcp(bench: Bench) -> None:
    """The server and all the clients run in a network namespace that has no way out."""
    size, stream = bench.size(1_250_000_000, 125_000_000), PROGRAMS / "stream"
    with bench.server("unshare", "--user", "--map-root-user", "--net", "sh", "-c", NAMESPACE, "sh",
                      stream, "serve", str(size)) as server:
        assert server.stdout
        port = server.stdout.readline().decode().strip()
        if not port:
            raise Failure("cannot start a server in a network namespace of its own")
        inside = ["nsenter", f"--target={server.pid}", "--user", "--net", "--preserve-credentials"]
        image = bench.image("stream", program=stream, grants={
            "stream": {"tcp": f"{GATEWAY}:{port}", "address": "127.0.0.1"}})
        ours: dict[str, float] = {}
        pastas_best = 0.0
        for way in "down", "up":
            args = [str(size), GATEWAY, port]
            commands = [Command("native", [stream, way, str(size), "127.0.0.1", port]),
                        Command("two bare relays", [PROGRAMS / "relays", way, str(size), port],
                                "native"),
                        # Debian 12's pasta sometimes breaks a stream off.
                        Command("pasta", [*PASTA, stream, way, *args], "native", tries=5),
                        Command("cordon", [CORDON, "run", "--trust", image, "--", way, *args],
                                "native")]
            for command in commands:
                command.within, command.prints = inside, b"moved\n"
            group = bench.measure(f"{size * 8 / 1e9:g} Gbit of TCP, {way}load", commands, rounds=5,
                                  seconds=15)
            rates = {each.label: size * 8 / each.p50_ms / 1e6 for each in group.commands}
            bench.note(f"In Gbit/s, {way}load: "
                       + ", ".join(f"{label} {rate:.1f}" for label, rate in rates.items()) + ".")
            ours[way] = rates["cordon"]
            pastas_best = max(pastas_best, rates["pasta"])

    bench.note("The two bare relays have no guest, and only pass the bytes through two more "
               "processes, as the broker and the gateway must. That much is the host kernel's.")
    for way, rate in ours.items():
        bench.target(f"TCP {way}load: 10 Gbit/s, or pasta's best if less", rate, "≥",
                     min(10, pastas_best), "Gbit/s")
