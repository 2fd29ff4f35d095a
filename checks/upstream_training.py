"""Train dalab's plugins with MMEngine's runner, and then its learner, on the installed MMSegmentation.

checks/upstream.sh runs this script in a temporary directory, since it writes to the working directory.
"""

from pathlib import Path
from typing import Any

import mmseg
from mmengine.config import Config
from mmengine.runner import Runner

import dalab
from dalab.datasets import scenes
from dalab.runs.config import load_config, load_student_config

CLASS_NAMES = list(scenes.CLASSES)
PACK_INPUTS = dict(type="PackSegInputs")
UPSTREAM_STEP_COUNT = 40
MIN_PLUGIN_ACCURACY = 50
MIN_LEARNER_ACCURACY = 60


def write_dataset(name: str, look: str, seeds: range) -> dict[str, str]:
    """Write generated scenes to the directory `name`, and return their dataset options."""
    scenes.write_scenes(Path(name), look, seeds, size=(128, 64))
    return dict(images=f"{name}/images", labels=f"{name}/labels")


def check_accuracy(title: str, accuracy: float, min_accuracy: float) -> None:
    """Print the pixel accuracy, in percent, and fail unless it exceeds `min_accuracy`."""
    print(f"{title}: pixel accuracy {accuracy:.0f}%")
    assert accuracy > min_accuracy, f"{title}: expected a pixel accuracy above {min_accuracy}%."


def check_upstream_training(
    student: str,
    loss_type: str,
    training_dataset: dict[str, Any],
    validation_dataset: dict[str, Any],
    **backbone_options: object,
) -> None:
    """Train `student` with MMEngine's runner in the directory of that name, and check its accuracy."""
    model = load_student_config(student).model
    model.data_preprocessor.size = (64, 128)
    model.test_cfg = dict(mode="whole")
    model.backbone.update(backbone_options)
    model.decode_head.update(num_classes=len(CLASS_NAMES), loss_decode=dict(type=loss_type))
    config = dict(
        custom_imports=dict(imports=["dalab"]),
        default_scope="mmseg",
        log_level="ERROR",
        randomness=dict(seed=0),
        work_dir=student,
        model=model,
        train_dataloader=dict(dataset=training_dataset, sampler=dict(type="InfiniteSampler"), batch_size=4),
        val_dataloader=dict(dataset=validation_dataset, sampler=dict(type="DefaultSampler")),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=4e-3)),
        train_cfg=dict(by_epoch=False, max_iters=UPSTREAM_STEP_COUNT, val_interval=99),
        val_cfg={},
        val_evaluator=dict(type="SegmentationScores"),
        default_hooks=dict(
            checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=UPSTREAM_STEP_COUNT)
        ),
    )
    runner = Runner.from_cfg(Config(config))
    runner.train()
    check_accuracy(f"{student} with {loss_type}", runner.val()["aAcc"], MIN_PLUGIN_ACCURACY)


def check_plugins(source_options: dict[str, str]) -> None:
    """Check dalab's datasets, transforms, losses, backbones and metric in upstream configs."""
    dataset = dict(type="RoadScenes", classes=CLASS_NAMES, **source_options)
    packed_dataset = dict(dataset, pipeline=[PACK_INPUTS])
    mixed_dataset = dict(
        type="MultiImageMixDataset",
        dataset=dataset,
        pipeline=[dict(type="DepthMix", classes=CLASS_NAMES), PACK_INPUTS],
    )
    class_uniform_dataset = dict(type="ClassUniformDataset", dataset=packed_dataset)
    check_upstream_training("tiny", "BoundaryRelaxationLoss", mixed_dataset, packed_dataset)
    check_upstream_training("espnet", "BoundaryAwareLoss", class_uniform_dataset, packed_dataset)
    check_upstream_training(
        "segformer_b0", "CrossEntropyLoss", packed_dataset, packed_dataset, pretrained=None
    )


def check_learner(source_options: dict[str, str], upstream_checkpoint: str) -> None:
    """Check DACS training and prediction, and evaluation of a checkpoint that MMEngine's runner wrote."""
    target_options = write_dataset("target", "dusk", range(50, 62))
    config = load_config("demo/dacs.py", {"train_cfg.max_iters": 150, "visualizer.vis_backends": []})
    for stream, dataset_options in (("source", source_options), ("target", target_options)):
        config.streams[stream].update(crop_size=(64, 64))
        config.streams[stream].dataset.update(dataset_options)
    config.domains = dict(unseen=write_dataset("unseen", "simulated", range(90, 95)))
    report = dalab.train(config, "learner")
    check_accuracy("DACS", report.domains["unseen"]["aAcc"], MIN_LEARNER_ACCURACY)
    prediction_paths = dalab.predict("learner", target_options["images"], "predicted")
    assert prediction_paths, "dalab.predict wrote no label file."
    report = dalab.test(config, upstream_checkpoint)
    check_accuracy(upstream_checkpoint, report.domains["unseen"]["aAcc"], MIN_LEARNER_ACCURACY)


def main() -> None:
    print(f"MMSegmentation {mmseg.__version__}")
    source_options = write_dataset("source", "simulated", range(24))
    check_plugins(source_options)
    check_learner(source_options, upstream_checkpoint=f"tiny/iter_{UPSTREAM_STEP_COUNT}.pth")


if __name__ == "__main__":
    main()
