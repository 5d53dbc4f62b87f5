import os
import signal

import pytest

from harness import TIMEOUT, Cordon


def pytest_configure(config):
    # A job in the background or under nohup ignores some of these, and cordon would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, signal.SIG_DFL)
    for module_of_fixtures in ("servers", "broker", "client_task"):
        config.pluginmanager.import_plugin(module_of_fixtures)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # Each of several SVM rigs runs its own part of what was selected.
    part, parts = map(int, os.environ.get("TEST_PART", "1/1").split("/"))
    items[:] = items[part - 1::parts]
    # Every test is bounded, so that a blocking read of a pipe cannot hang the run.
    for item in items:
        if not item.get_closest_marker("timeout"):
            factor = 15 if item.get_closest_marker("slow") else 3
            item.add_marker(pytest.mark.timeout(factor * TIMEOUT))


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for the whole run, even when it is spread over several processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def cordon(tmp_path, shared_folder):
    instance = Cordon(tmp_path, shared_folder)
    yield instance
    instance.close()


@pytest.fixture(scope="module")
def module_cordon(tmp_path_factory, shared_folder):
    """For fixtures that build an image once for all the tests of a file."""
    instance = Cordon(tmp_path_factory.mktemp("module"), shared_folder)
    yield instance
    instance.close()
