"""Stress checks. Each prints a verdict, and any failure sets the exit code."""

failures: list[str] = []


def check(passed: bool, claim: str) -> None:
    print(f"  {'pass' if passed else 'FAIL'}  {claim}")
    if not passed:
        failures.append(claim)
