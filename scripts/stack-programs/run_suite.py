"""run_suite.py RESULTS MODULE...: runs unittest modules, and writes each test's outcome to RESULTS.RANK.

It ends well whatever the outcomes are, since they are to be compared with those of another run.
"""

import os
import sys
import unittest
from pathlib import Path


class NamingResult(unittest.TextTestResult):
    """Keeps the tests that passed, which unittest only counts."""

    passed: list[unittest.TestCase]

    def startTestRun(self) -> None:
        super().startTestRun()
        self.passed = []

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed.append(test)


def outcomes(result: NamingResult) -> list[str]:
    tests_by_outcome = {
        "passed": result.passed,
        "failed": [test for test, _ in result.failures],
        "raised": [test for test, _ in result.errors],
        "skipped": [test for test, _ in result.skipped],
        "failed as expected": [test for test, _ in result.expectedFailures],
        "passed unexpectedly": result.unexpectedSuccesses,
    }
    return sorted(f"{test.id()}: {outcome}" for outcome, tests in tests_by_outcome.items() for test in tests)


def main() -> None:
    results, *modules = sys.argv[1:]
    rank = os.environ.get("PMIX_RANK", os.environ.get("PMI_RANK", "0"))
    # By import, so that a module that is missing or cannot load ends the run, and is no outcome that two runs share.
    for module in modules:
        __import__(module)
    suite = unittest.defaultTestLoader.loadTestsFromNames(modules)
    result = unittest.TextTestRunner(resultclass=NamingResult, verbosity=2).run(suite)
    Path(f"{results}.{rank}").write_text("".join(f"{line}\n" for line in outcomes(result)))


if __name__ == "__main__":
    main()
