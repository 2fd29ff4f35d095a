"""Errors and warnings about divergence, pseudo-label collapse, memory and slow loading."""

import warnings

import pytest
import torch

import dalab
from dalab import InputError
from dalab.datasets import MultiStreamDataset
from dalab.engine import loop, monitor
from dalab.inference.predictor import Predictor
from tests.utils.configs import build_tiny_config
from tests.utils.datasets import TRAIN_ID, render_scene, save_image
from tests.utils.training import inject_failure, read_saved_step

pytestmark = pytest.mark.slow


def test_nonfinite_loss_is_named_and_not_saved(synthetic_dataset, tmp_path):
    options = {"default_hooks.checkpoint.interval": 3, "fast.cuda_graph": False, **inject_failure("nan", 5)}
    with pytest.raises(InputError, match=r"mix\.loss_ce is not finite in step 6"):
        dalab.train(build_tiny_config(synthetic_dataset, 9), tmp_path, options)
    assert read_saved_step(tmp_path) == 3


def test_diverging_run_saves_no_weights(synthetic_dataset, tmp_path):
    with pytest.raises(InputError, match=r"source\.decode\.loss_ce is not finite"):
        dalab.train(build_tiny_config(synthetic_dataset, 6), tmp_path, {"optim_wrapper.optimizer.lr": 1e30})
    assert not list(tmp_path.glob("*.safetensors"))


def test_only_collapsed_pseudo_labels_are_reported(
    trained_run_directory, synthetic_dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr(monitor, "CHECK_INTERVAL", 3)
    config = build_tiny_config(synthetic_dataset, 6, load_from=str(trained_run_directory))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*collapsed")
        dalab.train(config, tmp_path / "healthy")
    with pytest.warns(UserWarning, match="step 6.*streams.target have collapsed to the class 'building'"):
        dalab.train(config, tmp_path / "collapsed", inject_failure("collapse", 3))


def test_oom_in_training_names_batch_size(synthetic_dataset, tmp_path):
    with pytest.raises(InputError, match=r"training step ran out of memory.*`batch_size`"):
        dalab.train(build_tiny_config(synthetic_dataset), tmp_path, inject_failure("out of memory", 2))


def test_oom_on_largest_frame_is_found_before_training(synthetic_dataset, tmp_path, monkeypatch):
    for name, size in (("a", (64, 64)), ("b", (192, 96)), ("c", (64, 64))):
        image, label = render_scene(0, TRAIN_ID, size)
        save_image(tmp_path / f"images/{name}.png", image)
        save_image(tmp_path / f"labels/{name}.png", label % 8)
    compute_logits = Predictor.predict_logits

    def fail_on_large_image(self, image, depth):
        return compute_logits(self, image) if len(image) < 90 else torch.empty(2**58)

    monkeypatch.setattr(Predictor, "predict_logits", fail_on_large_image)
    options = {f"domains.dusk.{kind}": str(tmp_path / kind) for kind in ("images", "labels")}
    with pytest.raises(InputError, match=r"trial prediction on domains\.dusk ran out of memory.*`scale`"):
        dalab.train(build_tiny_config(synthetic_dataset), tmp_path / "run", options)
    assert not (tmp_path / "run/run.json").exists()


def test_slow_loading_is_reported(synthetic_dataset, tmp_path, monkeypatch):
    class FakeClock:
        seconds = 0.0

        def perf_counter(self):
            return self.seconds

    clock = FakeClock()
    load_batch = MultiStreamDataset.__getitem__

    def load_batch_slowly(self, index):
        clock.seconds += 1
        return load_batch(self, index)

    monkeypatch.setattr(monitor, "DATA_TIME_STEP_COUNT", 2)
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(MultiStreamDataset, "__getitem__", load_batch_slowly)
    with pytest.warns(UserWarning, match="Loading takes most"):
        dalab.train(build_tiny_config(synthetic_dataset), tmp_path)
