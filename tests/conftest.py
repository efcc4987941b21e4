"""Most tests compare samples with the program's own timing, which a pause of the machine can spoil, so they may try
again. The summary lists each that did. Where one failure proves a fault, as a crash or a hang does, there is no second
try."""

import pytest

pytest_plugins = ["export_profiles", "query_support", "services_support"]  # for their fixtures

ONE_TRY = (
    "single_step",
    "soak",
    "fuzzing",
    "never_interrupted",
    "handler_decides",
    "torn",
    "failed_allocation",
    "suite",
)
CRASH_OR_HANG = [
    r"status -\d",
    r"status 13[2-9]\b",
    "TimeoutExpired",
    r"Timeout \(?>",
    "Sanitizer",
    "Fatal Python error",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if not any(word in item.nodeid for word in ONE_TRY):
            item.add_marker(pytest.mark.flaky(reruns=2, rerun_except=CRASH_OR_HANG))
