"""The options `steps`, `scale`, `holdout` and `init` of `dalab fit`."""

import shutil

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes, scenes
from dalab.engine.hooks import SaveHook
from dalab.evaluation.reports.comparison import RunPlan
from dalab.runs.run_directory import RunDirectory
from tests.utils.processes import call_without_gpu
from tests.utils.training import limit_planned_steps

pytestmark = pytest.mark.slow

CONTROLS = {"steps": 30, "scale": (128, 64), "holdout": 0.25}


def run_fit(dataset, output_directory, **options):
    pair = dataset / "source/images", dataset / "source/labels"
    with limit_planned_steps(2):  # `steps` overrides this limit
        dalab.fit(pair, out=output_directory, **{"classes": scenes.CLASSES, **CONTROLS, **options})


def read_weights(run):
    return load_file(run / "model.safetensors")


@pytest.fixture(scope="module")
def fitted_run(synthetic_dataset, encoder_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fixed_plan")
    call_without_gpu(run_fit, synthetic_dataset, directory, encoder=encoder_directory)
    return directory


def test_fixed_plan_does_not_depend_on_the_time_limit(
    fitted_run, synthetic_dataset, encoder_directory, tmp_path
):
    call_without_gpu(run_fit, synthetic_dataset, tmp_path, encoder=encoder_directory, minutes=0.001)
    assert_close(read_weights(tmp_path), read_weights(fitted_run), rtol=0, atol=0)
    assert dalab.compare([fitted_run]).groups[0].plans == [RunPlan(30, [128, 64])]
    assert "It predicts at 128x64." in (fitted_run / "report.html").read_text()


def test_held_out_frames_are_scored_and_not_trained_on(fitted_run, synthetic_dataset):
    config, classes = RunDirectory(fitted_run).read()
    training, held_out = (
        [frame.name for frame in RoadScenes(classes, **options).frames]
        for options in (config["streams"]["labelled"]["dataset"], config["domains"]["validation"])
    )
    all_names = sorted(path.stem for path in (synthetic_dataset / "source/images").iterdir())
    assert training + held_out == all_names
    assert len(held_out) == round(0.25 * len(all_names))


@pytest.mark.parametrize("change", [{"steps": 31}, {"scale": (64, 32)}, {"holdout": 0.5}, {"init": "other"}])
def test_resume_refuses_other_controls(fitted_run, synthetic_dataset, encoder_directory, tmp_path, change):
    run = shutil.copytree(fitted_run, tmp_path / "run")
    with pytest.raises(InputError, match=f"started with other {next(iter(change))}"):
        run_fit(synthetic_dataset, run, encoder=encoder_directory, resume=True, **change)


def test_init_keeps_shared_classes_when_resumed_before_a_checkpoint(fitted_run, synthetic_dataset, tmp_path):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    classes = ["tram", *scenes.CLASSES[::-1]]
    options = {
        "classes": classes,
        "label_format": dict(enumerate(scenes.CLASSES)),
        "init": fitted_run,
        "steps": 1,
    }
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SaveHook, "before_train_iter", interrupt)
        run_fit(synthetic_dataset, tmp_path, **options)
    run_fit(synthetic_dataset, tmp_path, resume=True, **options)
    actual, initial = read_weights(tmp_path), read_weights(fitted_run)
    for layer in ("conv_seg", "shortcut"):  # one warm-up step moves a weight by 2e-4
        key = f"decode_head.{layer}.weight"
        assert_close(actual[key][1:], initial[key].flip(0), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "`steps` must be"),
        ({"scale": (4096, 2048)}, "`scale` must have"),
        ({"holdout": 20}, "`holdout` is a fraction"),
        ({"encoder": "other/encoder"}, "`init` has the weights of"),
    ],
)
def test_invalid_controls_are_refused(fitted_run, synthetic_dataset, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_fit(synthetic_dataset, tmp_path, init=fitted_run, **options)
