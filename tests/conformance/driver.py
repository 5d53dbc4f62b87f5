"""Runs one module of CPython's regression suite, the same way on the host and in the guest.

Each case is reported as it starts and ends, so that a crash or a hang keeps what came before it.
"""

import json
import os
import sys
import traceback

MARKER = "@@conformance "


def main(module):
    from test.libregrtest.main import Regrtest
    from test.support.testresult import RegressionTestResult

    output = os.dup(1)
    pid = os.getpid()
    # Cases replace these with mocks.
    write, getpid, dumps, describe = os.write, os.getpid, json.dumps, traceback.format_exception

    def report(**record):
        if getpid() == pid:
            write(output, f"\n{MARKER}{dumps(record)}\n".encode())

    def watch(method, outcome, detail=lambda *_: ""):
        original = getattr(RegressionTestResult, method)

        def wrapper(self, test, *args):
            text = detail(*args)
            if text is not None:
                report(case=test.id(), outcome=outcome, detail=text[-1500:])
            return original(self, test, *args)
        setattr(RegressionTestResult, method, wrapper)

    def error_text(error):
        return error and "".join(describe(*error))

    watch("startTest", "unfinished")
    watch("addSuccess", "passed")
    watch("addExpectedFailure", "passed")
    watch("addUnexpectedSuccess", "failed")
    watch("addSkip", "skipped", str)
    watch("addError", "failed", error_text)
    watch("addFailure", "failed", error_text)
    watch("addSubTest", "failed", lambda _, error: error_text(error))

    # Part of Debian's numpy lies inside the standard library, and would pass for all of it.
    sys.modules["numpy"] = None

    # No -u option, so the suite uses none of its resources: no network above all.
    sys.argv[1:] = [module]
    suite = Regrtest()
    try:
        suite.main()
    finally:
        report(module_passed=module in suite.good or module in suite.environment_changed)


if __name__ == "__main__":
    main(sys.argv[1])
