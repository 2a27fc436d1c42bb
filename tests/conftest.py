import os
import signal

import pytest
from hypothesis import HealthCheck, settings

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start the commands many times

# A background job ignores interrupts, and `nohup` ignores hangups. The commands to which tests
# send these signals would inherit that, but they do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--programs", type=int, default=25, help="Random programs for each test.")
    parser.addoption("--programs-seed", type=int, default=0, help="Another seed gives others.")
    parser.addoption("--shrink", action="store_true", help="Spend minutes on making one smaller.")


@pytest.fixture(autouse=True, scope="session")
def temporary_folder(tmp_path_factory):
    """Commands leave their reproducers where pytest will clear them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        yield


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A new current folder, with a name that a shell would trip over."""
    folder = tmp_path / "it's $here"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
