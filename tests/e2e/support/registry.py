"""Debian's docker-registry on loopback, and images that umoci makes for it."""

import contextlib
import json
import shutil

from harness import BUSYBOX, SYSTEM_PATH, host
from servers import reserved_port, running

USER, PASSWORD = "reader", "a-password"
HASHED_PASSWORD = "$2y$04$Q0Bad3NvN/vo13uPa88U2Ovo6T62T8A3IN/yTdLIJgvIW.ZL/9haK"  # by bcrypt


def umoci_image(folder, tag, files, *settings):
    """Adds busybox and these files, a layer each, to the layout in `folder`, under a tag."""
    if not folder.exists():
        host("umoci", "init", "--layout", folder).expect()
        host("umoci", "new", "--image", f"{folder}:busybox").expect()
        # umoci changes the mode of what it reads, for a moment, so it must not get the host's file.
        busybox = shutil.copy(BUSYBOX, f"{folder}.busybox")
        for name in "busybox", "sh", "cat", "echo":
            host("umoci", "insert", "--rootless", "--image", f"{folder}:busybox", busybox,
                 f"/bin/{name}").expect()
    image = f"{folder}:{tag}"
    host("umoci", "config", "--image", f"{folder}:busybox", "--tag", tag, "--config.env=PATH=/bin",
         *settings).expect()
    for name, content in files.items():
        source = folder.with_suffix(".file")
        source.write_text(content)
        host("umoci", "insert", "--rootless", "--image", image, source, name).expect()
    return f"oci:{image}"


class Registry:
    def __init__(self, folder, port, login):
        self.folder, self.name, self.login = folder, f"127.0.0.1:{port}", login

    def configure(self, cordon, extra=""):
        """Gives cordon's user the setting that lets it use a registry without TLS."""
        cordon.write(cordon.home / ".config/containers/registries.conf",
                     f'[[registry]]\nlocation = "{self.name}"\ninsecure = true\n{extra}')

    def push(self, source, name, *options):
        """Returns the image's full name, and its digest."""
        digest = self.folder / "digest"
        login = [f"--dest-creds={USER}:{PASSWORD}"] if self.login else []
        host("skopeo", "copy", "-q", "--dest-tls-verify=false", f"--digestfile={digest}", *login,
             *options, source, f"docker://{self.name}/{name}",
             env={"PATH": SYSTEM_PATH, "HOME": str(self.folder)}).expect()
        return f"{self.name}/{name}", digest.read_text()

    def gets(self, kind=""):
        """The paths of the GET requests so far that hold this text."""
        lines = (self.folder / "log").read_text().splitlines()
        return [line.split('"GET ')[1].split()[0] for line in lines
                if '"GET ' in line and kind in line]


@contextlib.contextmanager
def serving(folder, login=False):
    folder.mkdir(exist_ok=True)
    with reserved_port() as port:
        settings = {"version": "0.1", "log": {"level": "error"},
                    "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
                    "http": {"addr": f"127.0.0.1:{port}"}}
        if login:
            (folder / "users").write_text(f"{USER}:{HASHED_PASSWORD}\n")
            settings["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "users")}}
        (folder / "settings").write_text(json.dumps(settings))
        with running(["sh", "-c", 'exec docker-registry serve "$0/settings" >"$0/log"', folder],
                     port):
            yield Registry(folder, port, login)
