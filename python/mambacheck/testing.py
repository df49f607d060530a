"""The properties as pytest tests."""

from collections.abc import Callable
from typing import Unpack

import pytest

from mambacheck._check import check, resolve
from mambacheck._command import Choice, run
from mambacheck._implementation import Options

__all__ = ["property_tests"]


def property_tests(
    implementation: object = None,
    *,
    path: Choice | None = None,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Callable[[str], None]:
    """A test for each property. Give the result a name that starts with `test_`.

    A property that the implementation declines is skipped, with its reasons. If it declines the
    comparison with the reference, the test fails, as nothing would be checked.
    """
    _, selection = resolve(implementation, options)

    def test(name: str) -> None:
        __tracebackhide__ = True
        result = check(implementation, properties=name, path=path, seed=seed, **options)
        available = all("property" in record.fields for record in result.records)
        if not result.passed and not result.failed and (name != "reference" or not available):
            reasons = {record.fields["skipped"] or "inconclusive" for record in result.records}
            pytest.skip("; ".join(sorted(reasons)))
        result.assert_ok()

    return pytest.mark.parametrize("name", run(["properties", *selection]).split())(test)
