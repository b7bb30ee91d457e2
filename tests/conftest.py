import gc
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.plugins.no_skips"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which the processes that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Or much of the time goes in scanning the SDKs' classes for garbage.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Two to a core, since a test that has a server spends about half of its time waiting."""
    return 2 * (yield)
