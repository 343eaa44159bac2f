"""What a GPU does not run. Nothing falls back to the CPU."""

from fastbp.engine import loader
from fastbp.gpu.source import KernelSource
from fastbp.training.compiled import CompiledProblem
from fastbp.training.problem import Problem
from fastbp.training.setup import Setup, Workload, extremes

# CUDA's limit on the local memory of a thread.
_MOST_THREAD_BYTES = 512 * 1024
_FORCE_LANES = 'Give the problem layout="lanes", which changes its last bits'


def require_support(setup: Setup) -> None:
    """Raise ValueError unless the kernel covers that batch."""
    rule = setup.rule
    problem = setup.problem
    if rule.is_custom:
        raise _refusal(
            f"run custom rules, such as {rule.name}, which are Python",
            "Choose a built-in or Optax rule",
        )
    settings = len(setup.workload.kernel.settings)
    if settings > (most := loader.engine(problem.dtype).most_rule_settings):
        raise _refusal(
            f"run {rule.name}, which has {settings} settings that are floats",
            f"Write all but {most} into its function",
        )
    for compiled in extremes(problem):
        require_lanes(Workload.of(compiled, rule), rule.name)
    if setup.records_test_rows and isinstance(problem, Problem):
        require_test_lanes(problem.compiled_test)


def require_lanes(workload: Workload, rule_name: str) -> None:
    """Raise ValueError unless it is in the lane layout, whose bits alone a thread can give."""
    if workload.layout == "lanes":
        return
    compiled = workload.compiled
    what = f"{compiled.network} on {len(compiled.training.X):,} rows"
    if compiled.layout == "lanes":
        raise _refusal(f"run {rule_name} for {what}, which needs tiles", "Choose another rule")
    if compiled.options.layout == "tiles":
        raise _refusal('run layout="tiles"', "Leave out `layout`")
    raise _refusal(f"run {what}, which is too large for the lane layout", _FORCE_LANES)


def require_test_lanes(test: CompiledProblem) -> None:
    """Likewise for test rows whose error is recorded."""
    if test.layout != "lanes":
        raise _refusal(
            f"record the error on {len(test.training.X):,} test rows, which are too many for the "
            "lane layout",
            _FORCE_LANES,
        )


def require_room_in_a_thread(source: KernelSource) -> None:
    """Raise ValueError, before any time is spent on compiling, if a trial cannot fit a thread."""
    if source.least_thread_bytes > _MOST_THREAD_BYTES:
        raise _refusal(
            f"hold a trial of {source.least_thread_bytes // 1024:,} KiB in a thread, which has "
            f"{_MOST_THREAD_BYTES // 1024} KiB",
            "Choose a smaller network, fewer rows, or a rule that remembers less",
        )


def _refusal(action: str, remedy: str) -> ValueError:
    return ValueError(f'device="cuda" cannot {action}. {remedy}, or use device="cpu"')
