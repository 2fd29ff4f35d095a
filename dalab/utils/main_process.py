"""Running a step of a distributed job in the main process only."""

from collections.abc import Callable
from typing import Any, TypeVar

from mmengine.dist import is_main_process

from .distributed import all_gather_object
from .errors import InputError

T = TypeVar("T")


def call_in_main_process(function: Callable[[], T]) -> T:
    """Call `function` in the main process, and return its result or raise its `InputError` in every one."""
    result: Any = None
    if is_main_process():
        try:
            result = function()
        except InputError as error:
            result = error
    main_result = all_gather_object(result)[0]
    if isinstance(main_result, InputError):
        raise main_result
    return main_result
