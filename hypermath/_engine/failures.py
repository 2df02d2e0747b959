"""Where a kernel cannot be had, the formula runs, and the user hears of it once."""

from .._core.callers import warn_caller

reported: list[Exception] = []


class NoKernelError(Exception):
    """``for_now`` if a later call may build one."""

    def __init__(self, for_now: bool = False) -> None:
        self.for_now = for_now


def report(error: Exception) -> None:
    if not reported:
        reported.append(error.with_traceback(None))
        cause = (str(error).strip() or repr(error)).splitlines()[-1]
        warn_caller(
            f"hypermath cannot build kernels here ({cause}), and runs formulas as tensor code in "
            "their place, which is slower; HYPERMATH_KERNELS=0 chooses that without this warning"
        )
