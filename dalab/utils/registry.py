"""Building registered types, with suggestions for misspelt types and options."""

import ast
import difflib
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .errors import InputError, suggest_choice

if TYPE_CHECKING:
    from mmengine.registry import Registry

RESERVED_KEYS = ("type", "_scope_")  # consumed by `Registry.build`


def build_registered(registry: "Registry", config: Mapping[str, Any]) -> Any:
    """Call `registry.build(config)` after validating the config's `type` and option names.

    Raises:
        InputError: `config` is not a dict with a `type`, the type is not registered, or an option is
            not a parameter of the type. The message suggests the closest valid name.
    """
    if not isinstance(config, Mapping) or "type" not in config:
        raise InputError(f"Expected a dict with a `type`, but got {config!r}.")
    _check_config(registry, config)
    return registry.build(config if isinstance(config, dict) else dict(config))


@contextmanager
def explain_build_errors(registry: "Registry", config: Mapping[str, Any]) -> Iterator[None]:
    """Add a suggestion to the error of a block that builds `config` and the configs nested in it.

    This is for configs that MMSegmentation builds itself, such as `backbone` and `loss_decode`. Nested
    configs may belong to other registries (`init_cfg`, `sampler`), so a type or option is reported only
    if the block's exception names it. Any other exception propagates unchanged.

    Raises:
        InputError: The block failed on an unknown type or option. The message starts with the dotted
            key of the nested config.
    """
    nested_configs = list(_find_typed_configs(config))  # copied first, since constructors modify configs
    try:
        yield
    except (KeyError, TypeError) as error:
        for key, nested_config in nested_configs:
            try:
                _check_config(registry, nested_config, failure_message=str(error))
            except InputError as explanation:
                raise InputError(f"{key}: {explanation}" if key else str(explanation)) from error
        raise


def check_options(target: Callable[..., Any], options: Iterable[str]) -> None:
    """Check that a class or function accepts each name in `options` as a keyword argument.

    A constructor's `**kwargs` are followed to its base class if it only passes them to
    `super().__init__`. If they have any other use, every option is accepted.

    Raises:
        InputError: An option is not a parameter. The message suggests the closest parameter.
    """
    parameter_names = _get_keyword_names(target)
    if parameter_names is None:
        return
    for option in options:
        if option not in parameter_names:
            advice = suggest_choice(option, parameter_names) if parameter_names else "It takes no options."
            raise InputError(f"{getattr(target, '__name__', target)} has no option '{option}'. {advice}")


def _check_config(
    registry: "Registry", config: Mapping[str, Any], failure_message: str | None = None
) -> None:
    """Validate the type and option names of `config`, or only those that `failure_message` names."""
    if "_scope_" in config:  # the type belongs to another library's registry
        return
    target = config["type"]
    if isinstance(target, str):
        type_name = target
        target = registry.get(type_name)
        if target is None and (failure_message is None or f"{type_name} is not in" in failure_message):
            raise InputError(f"Unknown type '{type_name}'. {_suggest_type(registry, type_name)}")
    if callable(target):
        options = [key for key in config if key not in RESERVED_KEYS]
        if failure_message is not None:
            options = [option for option in options if f"'{option}'" in failure_message]
        check_options(target, options)


def _suggest_type(registry: "Registry", type_name: str) -> str:
    """Return the end of the message about an unregistered type."""
    registered_names = {}
    while registry is not None:
        registered_names.update({name.lower(): name for name in registry.module_dict})
        registry = registry.parent
    matches = difflib.get_close_matches(type_name.lower(), registered_names, n=1)
    suggestion = f"Did you mean '{registered_names[matches[0]]}'? " if matches else ""
    return f"{suggestion}To register a custom type, add its module to `custom_imports`."


def _find_typed_configs(config: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the dotted key and a shallow copy of each dict with a `type`, the outermost first."""
    if isinstance(config, Mapping):
        if "type" in config:
            yield ".".join(keys), dict(config)
        for key, value in config.items():
            yield from _find_typed_configs(value, (*keys, str(key)))
    elif isinstance(config, list | tuple):
        for index, value in enumerate(config):
            yield from _find_typed_configs(value, (*keys, str(index)))


def _get_keyword_names(target: Callable[..., Any]) -> list[str] | None:
    """Return the keyword arguments that `target` accepts, or None if they cannot be determined."""
    is_class = inspect.isclass(target)
    functions = [target]
    if inspect.isclass(target):
        functions = [vars(base)["__init__"] for base in target.__mro__ if "__init__" in vars(base)]
    names: list[str] = []
    for function in functions:
        if getattr(function, "__qualname__", None) == "Module.__init__":
            return names  # torch.nn.Module declares **kwargs only to reject them
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            return None
        for parameter in parameters[1:] if is_class else parameters:
            is_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if is_keyword and parameter.name not in names:
                names.append(parameter.name)
        if not parameters or parameters[-1].kind != inspect.Parameter.VAR_KEYWORD:
            return names
        if not is_class or not _forwards_keywords_to_base(function, parameters[-1].name):
            return None
    return None


@functools.cache
def _forwards_keywords_to_base(constructor: Callable[..., Any], variable_name: str) -> bool:
    """Return whether the only use of `**variable_name` in `constructor` is in `super().__init__`."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor)))))
    except (OSError, TypeError, SyntaxError):
        return False
    use_count = sum(isinstance(node, ast.Name) and node.id == variable_name for node in nodes)
    forwarded_arguments = [
        ast.unparse(keyword)
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "super().__init__"
        for keyword in node.keywords
    ]
    return use_count == 1 and f"**{variable_name}" in forwarded_arguments
