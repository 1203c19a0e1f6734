"""A pytest plugin: where the variable CI is set, a skip or xfail fails unless its reason is listed here."""

import os

import pytest

# They are too large for the repository, and no package holds them.
NO_MODELS = "MX_TEST_MODELS does not name a folder of models"
# CI does not choose its CPU.
NO_CPU_FEATURE = "the CPU lacks these instructions"
# A container can forbid them even to root, and no install changes that.
NO_NAMESPACES = "the kernel refuses this process a namespace of its own"

ALLOWED = {NO_MODELS, NO_CPU_FEATURE, NO_NAMESPACES}


def failed_unless_allowed(report):
    if not (report.skipped and os.environ.get("CI")):
        return report
    if hasattr(report, "wasxfail"):
        reason = f"xfail: {report.wasxfail}"
        del report.wasxfail  # pytest would not count the failure
    else:
        _file, _line, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
    if reason not in ALLOWED:
        report.outcome = "failed"
        report.longrepr = f"CI is set, and allowed_skips.py does not list this reason to skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failed_unless_allowed((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return failed_unless_allowed((yield))
