"""The registered types, state dicts, functions and CLI flags of release 0.1.0 may only be extended.

Stored configs name these types and options, and checkpoints contain these state-dict keys.
"""

import copy
import hashlib
import inspect
import json
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import torch
import typer
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS
from safetensors.torch import save_file

import dalab
import dalab_cli

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures/release_0_1_0"
SNAPSHOT = json.loads((FIXTURE_DIRECTORY / "interface.json").read_text(encoding="utf-8"))
REQUIRED = "<required>"
MAX_LISTED_KEYS = 16  # larger state dicts are stored as a count and a hash


def describe_signature(*functions):
    """Return the positional order and the defaults of `functions[0]`.

    Each function is assumed to forward its `*args` and `**kwargs` to the next.
    """
    positional, defaults, accepts_args, accepts_kwargs = [], {}, True, True
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        for parameter in parameters:
            name, kind = parameter.name, parameter.kind
            if name == "self" or name in defaults or kind in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD):
                continue
            if accepts_args and kind != kind.KEYWORD_ONLY:
                positional.append(name)
            if parameter.default is not parameter.empty:
                defaults[name] = parameter.default
            elif function is functions[0] or accepts_args:  # otherwise the subclass may supply it
                defaults[name] = REQUIRED
        kinds = {parameter.kind for parameter in parameters}
        accepts_args &= inspect.Parameter.VAR_POSITIONAL in kinds
        accepts_kwargs &= inspect.Parameter.VAR_KEYWORD in kinds
        if not accepts_kwargs:
            break
    return json.loads(json.dumps({"positional": positional, "defaults": defaults}, default=str))


def describe_constructor(registered_type):
    """Include the options inherited from dalab's base classes. Upstream's options are not pinned."""
    bases = [base for base in registered_type.__mro__ if base.__module__.startswith("dalab.")]
    return describe_signature(*(base.__init__ for base in bases if "__init__" in vars(base)))


def describe_command(command):
    """Return a CLI command's argument order, and the default and arity of each argument and flag."""
    positional, defaults, arity = [], {}, {}
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            names = [f"argument {len(positional)}"]  # the user never types an argument's name
            positional += names
        for name in names:
            defaults[name] = REQUIRED if parameter.required else parameter.default
            arity[name] = 0 if getattr(parameter, "is_flag", False) else parameter.nargs
            if parameter.multiple:
                arity[name] = f"{arity[name]}, repeatable"
    return json.loads(
        json.dumps({"positional": positional, "defaults": defaults, "arity": arity}, default=str)
    )


def describe_state_dict(module):
    shapes = {key: list(tensor.shape) for key, tensor in sorted(module.state_dict().items())}
    if len(shapes) <= MAX_LISTED_KEYS:
        return shapes
    return {"key_count": len(shapes), "sha256": hashlib.sha256(json.dumps(shapes).encode()).hexdigest()[:16]}


def find_incompatibilities(released, current):
    """Return one message for each difference between two signatures that would break a caller."""
    messages = []
    if current["positional"][: len(released["positional"])] != released["positional"]:
        messages.append(f"positional order changed from {released['positional']} to {current['positional']}")
    for name, default in released["defaults"].items():
        if name not in current["defaults"]:
            messages.append(f"{name} was removed")
        elif default != REQUIRED and current["defaults"][name] != default:
            messages.append(f"default of {name} changed from {default!r} to {current['defaults'][name]!r}")
        elif "arity" in released and current["arity"][name] != released["arity"][name]:
            messages.append(f"arity of {name} changed to {current['arity'][name]}")
    for name, default in current["defaults"].items():
        if default == REQUIRED and name not in released["defaults"]:
            messages.append(f"new option {name} has no default")
    return messages


def build_learner(case, device="cpu", **paths):
    """Build a snapshot case, replacing each config value `<name>` with `paths[name]`."""
    options = json.dumps(SNAPSHOT["learner_configs"][case["learner"]])
    for name, path in paths.items():
        options = options.replace(f'"<{name}>"', json.dumps(str(path)))
    student = copy.deepcopy(SNAPSHOT["model_configs"][case["model"]])
    with torch.device(device):
        learner = dalab.learning.Learner(student, case["classes"], **json.loads(options))
    learner.attach_parts()  # creates the teacher, the discriminators and the per-class buffers
    return learner


def prepare_meta_device(patch):
    """Skip weight initialization, which is slow on the meta device, and return that device."""
    for name in ("uniform_", "normal_", "erfinv_", "clamp_", "mul_", "add_"):
        patch.setattr(torch.Tensor, name, lambda tensor, *_, **__: tensor)
    # Constructors read drop-path rates from the values of a linspace.
    patch.setattr(torch, "linspace", partial(torch.linspace, device="cpu"))
    return torch.device("meta")


def write_style_checkpoint(path):
    learner = build_learner(SNAPSHOT["learners"]["StyleTransfer"])
    tensors = {f"learner.{key}": value for key, value in learner.state_dict().items() if ".generator." in key}
    save_file(tensors, path)
    return path


@pytest.fixture(autouse=True)
def _use_mmseg_scope():
    with DefaultScope.overwrite_default_scope("mmseg"):
        yield


def test_snapshot_is_complete():
    counts = {section: len(SNAPSHOT[section]) for section in ("types", "modules", "learners")}
    assert counts == {"types": 115, "modules": 91, "learners": 73}
    assert (len(SNAPSHOT["functions"]), len(SNAPSHOT["commands"])) == (18, 17)


@pytest.mark.parametrize("key", SNAPSHOT["types"])
def test_registered_type_keeps_its_options(key):
    package, registry, name = key.split(".")
    registered_type = getattr(import_module(f"{package}.registry"), registry).module_dict[name]
    assert find_incompatibilities(SNAPSHOT["types"][key], describe_constructor(registered_type)) == []


@pytest.mark.parametrize("name", SNAPSHOT["modules"])
def test_registered_module_keeps_its_state_dict(name, monkeypatch):
    case = SNAPSHOT["modules"][name]
    with prepare_meta_device(monkeypatch):
        module = MODELS.build(ConfigDict(copy.deepcopy(case["options"]), type=name))
    assert describe_state_dict(module) == case["state_dict"]


@pytest.mark.parametrize("name", SNAPSHOT["learners"])
def test_learner_keeps_its_state_dict(name, monkeypatch, tmp_path):
    case = SNAPSHOT["learners"][name]
    if name == "Restyle":  # this and TrainedTeacher load weights, which the meta device cannot store
        learner = build_learner(case, style_checkpoint=write_style_checkpoint(tmp_path / "style.safetensors"))
    elif name == "TrainedTeacher":
        learner = build_learner(case, teacher_run=FIXTURE_DIRECTORY / "finished_run")
    else:
        learner = build_learner(case, prepare_meta_device(monkeypatch))
    assert describe_state_dict(learner) == case["state_dict"]


@pytest.mark.parametrize("name", SNAPSHOT["functions"])
def test_function_keeps_its_signature(name):
    assert find_incompatibilities(SNAPSHOT["functions"][name], describe_signature(getattr(dalab, name))) == []


@pytest.mark.parametrize("name", SNAPSHOT["commands"])
def test_command_keeps_its_flags(name):
    command = typer.main.get_command(dalab_cli.app).commands[name]
    assert find_incompatibilities(SNAPSHOT["commands"][name], describe_command(command)) == []


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda path, size=1, scale=2, added=None: None, True),
        (lambda path=None, size=1, scale=2: None, True),
        (lambda path, size=1: None, False),
        (lambda path, size=1, scale=3: None, False),
        (lambda path, scale=2, size=1: None, False),
        (lambda path, size=1, *, scale=2: None, False),
        (lambda path, size=1, scale=2, *, added: None, False),
    ],
)
def test_only_extensions_of_a_signature_are_compatible(function, is_compatible):
    released = describe_signature(lambda path, size=1, scale=2: None)
    assert (find_incompatibilities(released, describe_signature(function)) == []) == is_compatible
