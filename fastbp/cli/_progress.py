"""A progress bar, where standard error is a terminal."""

from typing import Any


def progress_bar(total: int, unit: str) -> Any:
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, unit_scale=True, leave=False, disable=None)
