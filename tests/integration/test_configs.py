"""The shipped configs."""

import json
import re
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from safetensors.torch import load_file

import dalab
from dalab import InputError
from dalab.engine import LearnerRunner
from dalab.learning import Learner
from dalab.planning.stages import plan_stages
from dalab.runs.config import get_enabled_entries, get_shipped_config_directory, load_config
from tests.utils.configs import build_tiny_config, shrink_config, strip_downloads
from tests.utils.datasets import write_public_datasets

CONFIGS = sorted(
    str(path.relative_to(get_shipped_config_directory()))
    for path in get_shipped_config_directory().glob("[!_]*/*.py")
)
PUBLIC_DATASET_CONFIGS = [
    name for name in CONFIGS if name.startswith(("gta5", "synthia", "acdc", "cityscapes", "rgbd"))
]

# The expected losses are written out from the papers, independently of the configs.
SOURCE_ONLY = {"source.decode.loss_ce"}
DACS = SOURCE_ONLY | {"mix.loss_ce"}
DAFORMER = DACS | {"source.loss_feature_distance"}
MEAN_TEACHER = SOURCE_ONLY | {"consistency.loss_mse"}
FDA = SOURCE_ONLY | {"target.loss_entropy"}
TWO_HEADS = SOURCE_ONLY | {"source.aux.loss_ce"}
ADAPTSEGNET = TWO_HEADS | {
    "target.loss_main",
    "target.loss_main_discriminator",
    "target.loss_auxiliary",
    "target.loss_auxiliary_discriminator",
}
CORDA = DACS | {"source.decode1.loss_ce", "source.loss_depth", "mix.loss_depth"}
EDGE_HEAD = SOURCE_ONLY | {"source.aux.loss_edges"}
SEGAN = {
    "guide": SOURCE_ONLY,
    "style": {
        "style.loss_adversarial",
        "style.loss_semantic",
        "style.loss_perceptual",
        "style.loss_discriminator",
    },
    "source": TWO_HEADS,
    "adapt": ADAPTSEGNET | {"target.loss_mse"},
    "self_training": {"target.decode.loss_ce"},
}
# By the longest matching prefix of a config's path or file name. A recipe has a set for each stage.
LOSS_NAMES = {
    "adaptsegnet": ADAPTSEGNET,
    "advent": ADAPTSEGNET,
    "classmix": DACS,
    "corda": CORDA,
    "cutmix": SOURCE_ONLY | {"mix.loss_mse"},
    "dacs": DACS,
    "dacs_bisenetv2": DACS | {f"source.{head}.loss_ce" for head in ("aux", "aux1", "aux2", "aux3")},
    "dacs_stdc1": DACS
    | {"source.aux.loss_ce", "source.aux1.loss_ce", "source.aux2.loss_edges", "source.aux2.loss_dice"},
    "daformer": DAFORMER,
    "depthmix": DACS,
    "fda": {"narrow": FDA, "middle": FDA, "wide": FDA, "self_training": FDA | {"target.decode.loss_ce"}},
    "few_classmix": DACS,
    "few_depthmix": DACS,
    "few_depthmix_multitask": CORDA,
    "few_gta5_daformer": DAFORMER | {"target_labelled.decode.loss_ce"},
    "few_mean_teacher": MEAN_TEACHER,
    "few_source_only": SOURCE_ONLY,
    "few_unimatch_v2": SOURCE_ONLY | {"strong.loss_ce"},
    "hrda": DAFORMER,
    "mean_teacher": MEAN_TEACHER,
    "mic": DAFORMER | {"masked.loss_ce"},
    "rein": SOURCE_ONLY,
    "rgbd/": SOURCE_ONLY,
    "sac": {"source": SOURCE_ONLY, "adapt": SOURCE_ONLY | {"target.loss_ce"}},
    "seanet": MEAN_TEACHER,
    "segan": SEGAN,
    "semantic_edge": {
        "adapt": EDGE_HEAD
        | {
            "target.loss_semantic",
            "target.loss_semantic_discriminator",
            "target.loss_edge",
            "target.loss_edge_discriminator",
            "target.loss_outlines",
        },
        "self_training": EDGE_HEAD | {"target.loss_ce"},
    },
    "source_only": SOURCE_ONLY,
    "synthia/segan": {stage: names for stage, names in SEGAN.items() if stage != "source"},
    "vfm_uda": DACS | {"masked.loss_ce"},
}

pytestmark = pytest.mark.slow


def get_expected_loss_names(name):
    prefixes = [
        prefix for prefix in LOSS_NAMES if name.startswith(prefix) or Path(name).name.startswith(prefix)
    ]
    return LOSS_NAMES[max(prefixes, key=len)]


def read_history(run_directory):
    lines = (run_directory / "history.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines if line]


def read_loss_names(run_directory):
    keys = {key for entry in read_history(run_directory) for key in entry}
    return {key.removeprefix("train/") for key in keys if ".loss" in key}


def read_manual_example(class_name):
    """Return the code block of the manual that defines `class_name`."""
    for page in (get_shipped_config_directory().parent / "docs").rglob("*.md"):
        for code in re.findall(r"```python(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            if f"class {class_name}(" in code:
                return code
    raise AssertionError(f"The manual has no example that defines {class_name}.")


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    return write_public_datasets(tmp_path_factory.mktemp("downloads"))


def load_training_configs(name):
    config = load_config(name)
    if "stages" not in config:
        return [config]
    return [stage.config for stage in plan_stages(config) if stage.label_options is None]


def test_every_config_builds():
    learners = {}
    for config in (config for name in CONFIGS for config in load_training_configs(name)):
        if "work_dirs" in config.classes:  # the classes file of a label set that does not exist here
            config.classes = "camvid"
        cache_key = repr([config.model, config.classes, config.learner, config.optim_wrapper])
        if cache_key not in learners:
            with pytest.MonkeyPatch.context() as patch:  # weight initialisation would take most of the time
                for initializer in ("uniform_", "normal_", "erfinv_"):
                    patch.setattr(torch.Tensor, initializer, lambda self, *_, **__: self)
                learner = Learner(strip_downloads(config.model), config.classes, **config.learner).to("meta")
            wrapper = build_optim_wrapper(
                learner, dict(config.optim_wrapper, constructor="FusedOptimConstructor")
            )
            assert len(wrapper.optimizer.param_groups) <= 4
            learners[cache_key] = learner
        streams = get_enabled_entries(config, "streams")
        learners[cache_key].check_streams(
            {key: stream.dataset.get("labelled", True) for key, stream in streams.items()}
        )
    assert len(CONFIGS) > 30


@pytest.mark.parametrize("name", PUBLIC_DATASET_CONFIGS)
def test_config_trains_with_expected_losses_and_evaluates(name, data_root, tmp_path, monkeypatch):
    monkeypatch.setenv("DALAB_DATA", str(data_root))
    config = load_config(name, {"num_workers": 0, "visualizer.vis_backends": []})
    config.model = strip_downloads(config.model)
    shrink_config(config._cfg_dict)
    for domain in get_enabled_entries(config, "domains").values():
        domain.subset = 1
    for stream in get_enabled_entries(config, "streams").values():
        if isinstance(stream.dataset.get("depth"), str):
            dalab.depth(
                data_root / "gta5/images",
                tmp_path / "estimated",
                labels=data_root / "gta5/labels",
                classes="cityscapes",
                label_format="cityscapes",
            )
            stream.dataset.depth = str(tmp_path / "estimated/depth")
    report = dalab.train(config, tmp_path)
    if "stages" in config:  # the last stage trains in the run directory itself
        histories = tmp_path.glob("stages/*/history.jsonl")
        loss_names = {path.parent.name: read_loss_names(path.parent) for path in histories}
        loss_names[list(config.stages)[-1]] = read_loss_names(tmp_path)
    else:
        loss_names = read_loss_names(tmp_path)
    assert loss_names == get_expected_loss_names(name)
    assert list(report.domains) == list(config.domains)
    assert all(
        0 <= scores[key] <= 100
        for scores in report.domains.values()
        for key in ("mIoU19", "mIoU16", "mIoU13")
    )
    for path in tmp_path.rglob("*.safetensors"):
        path.unlink()


def test_daformer_learning_rates_match_paper(synthetic_dataset, tmp_path):
    published = load_config("gta5/daformer_mitb5.py")
    config = build_tiny_config(synthetic_dataset, 3000)
    config.optim_wrapper = published.optim_wrapper
    config.param_scheduler = published.param_scheduler
    config.work_dir = str(tmp_path)
    runner = LearnerRunner.from_cfg(config)
    runner._build_training()
    for _ in range(750):
        runner.optim_wrapper.step()
        for scheduler in runner.param_schedulers:
            scheduler.step()
    groups = {
        parameter: (group["lr"], group["weight_decay"])
        for group in runner.optim_wrapper.optimizer.param_groups
        for parameter in group["params"]
    }
    student = runner.model.student
    learning_rate = 6e-5 * (750 / 1500) * (1 - 750 / 3000)
    assert groups[student.backbone.conv1.weight] == pytest.approx((learning_rate, 0.01), rel=2e-3)
    assert groups[student.backbone.bn1.weight] == pytest.approx((learning_rate, 0), rel=2e-3)
    assert groups[student.decode_head.conv_seg.weight] == pytest.approx((10 * learning_rate, 0.01), rel=2e-3)
    assert set(groups) == set(student.parameters())


def test_config_can_inherit_from_mmseg_model_zoo(tmp_path):
    (tmp_path / "custom.py").write_text(
        "_base_ = 'mmseg::_base_/models/fast_scnn.py'\nclasses = 'cityscapes'\n"
    )
    config = load_config(tmp_path / "custom.py")
    learner = Learner(
        config.model, config.classes, dict(source=dict(type="Supervised", stream="source"))
    ).eval()
    assert learner(torch.zeros(1, 3, 64, 64)).shape[1] == 19


def test_misspelt_config_key_is_rejected(tmp_path):
    (tmp_path / "custom.py").write_text(
        f"_base_ = {str(get_shipped_config_directory() / 'demo/dacs.py')!r}\nstream = dict()\n"
    )
    with pytest.raises(InputError, match=r"'stream'\. Did you mean 'streams'"):
        load_config(tmp_path / "custom.py")


def test_plugins_work_in_mmengine_runner(data_root, tmp_path):
    def build_loader_config(split):
        dataset = dict(
            type="RoadScenes",
            classes="cityscapes",
            name="cityscapes",
            split=split,
            root=str(data_root / "cityscapes"),
        )
        return dict(
            dataset=dict(dataset, pipeline=[dict(type="PackSegInputs")]),
            sampler=dict(type="DefaultSampler"),
            batch_size=2,
        )

    head = dict(
        type="DAFormerHead",
        in_channels=[32, 64, 160, 256],
        in_index=[0, 1, 2, 3],
        channels=16,
        num_classes=19,
    )
    config = dict(
        default_scope="mmseg",
        randomness=dict(seed=0),
        work_dir=str(tmp_path),
        model=dict(
            type="EncoderDecoder",
            data_preprocessor=dict(type="SegDataPreProcessor", mean=[128] * 3, std=[64] * 3, size=(64, 128)),
            backbone=dict(type="MiT", variant="b0"),
            decode_head=dict(head, embed_channels=16, norm_cfg=dict(type="BN")),
            test_cfg=dict(mode="whole"),
        ),
        train_dataloader=build_loader_config("train"),
        val_dataloader=build_loader_config("val"),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=3e-3)),
        train_cfg=dict(by_epoch=True, max_epochs=15, val_interval=99),
        val_cfg={},
        val_evaluator=[dict(type="IoUMetric", prefix="stock"), dict(type="SegmentationScores")],
        default_hooks=dict(checkpoint=None),
    )
    runner = Runner.from_cfg(Config(config))
    runner.train()
    scores = runner.val()
    assert scores["aAcc"] > 50
    for key in ("mIoU", "aAcc", "mAcc"):
        assert scores[key] == pytest.approx(scores[f"stock/{key}"], abs=0.01)


def test_custom_view_example_trains(synthetic_dataset, tmp_path):
    example = {}
    exec(read_manual_example("Darken"), example)
    for run, options in (("plain", {}), ("darkened", {"learner": example["learner"]})):
        dalab.train(build_tiny_config(synthetic_dataset, 1), tmp_path / run, options)
    running_means = [
        load_file(tmp_path / run / "model.safetensors")["backbone.bn1.running_mean"]
        for run in ("plain", "darkened")
    ]
    assert not torch.allclose(*running_means, atol=1e-3)


def test_custom_objective_example_trains(synthetic_dataset, tmp_path):
    code = read_manual_example("MaximumSquares")
    example = {}
    exec(code, example)
    config = build_tiny_config(synthetic_dataset, 12, **{"default_hooks.logger.interval": 4})
    config.learner = example["learner"]
    dalab.train(config, tmp_path)
    losses = [line["train/target.loss_squares"] for line in read_history(tmp_path) if "train/lr" in line]
    assert code.count("\n") < 40 and -0.05 < losses[-1] < losses[0] < 0
