import gc
import sys

import pytest
import torch
from mmengine.registry import init_default_scope

import dalab
import dalab_cli
from tests.utils.configs import build_tiny_config
from tests.utils.datasets import write_synthetic_dataset


@pytest.fixture(autouse=True, scope="session")
def _isolate_environment(tmp_path_factory):
    """No test reads the user's data or cache, or reaches a model hub."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DALAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DALAB_DATA", str(tmp_path_factory.mktemp("no-data")))
        patch.delenv("DALAB_CACHE_GB", raising=False)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("OMP_NUM_THREADS", "1")  # the tests run in parallel
        torch.set_num_threads(1)
        init_default_scope("mmseg")
        yield


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


def pytest_collection_finish():
    gc.freeze()  # every full collection would otherwise scan the objects of all imported modules


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """Small generated scenes: labelled `source` and `val`, and `target`."""
    return write_synthetic_dataset(tmp_path_factory.mktemp("synthetic_dataset"))


@pytest.fixture(scope="session")
def trained_run_directory(synthetic_dataset, tmp_path_factory):
    """The directory of a finished run, which tests must not modify."""
    directory = tmp_path_factory.mktemp("trained")
    dalab.train(build_tiny_config(synthetic_dataset, steps=120), directory)
    return directory


@pytest.fixture(scope="session")
def encoder_directory(tmp_path_factory):
    """The directory of a tiny random DINOv2, as transformers saves it."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    directory = tmp_path_factory.mktemp("encoder")
    sizes = dict(hidden_size=16, num_hidden_layers=7, num_attention_heads=2, image_size=56, mlp_ratio=2)
    Dinov2Model(Dinov2Config(**sizes, initializer_range=0.1)).save_pretrained(directory)
    return str(directory)


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Run `dalab ...` in this process. Return the exit status (a message for a failure) and the output."""

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["dalab", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            dalab_cli.main()
        return exit_info.value.code, capsys.readouterr().out

    return run_cli
