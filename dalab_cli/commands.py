"""The table of commands."""

from collections.abc import Callable

import typer

from . import datasets, deployment, evaluation, inference, training, video

app = typer.Typer(
    help="Domain adaptation and label-efficient semantic segmentation, on MMSegmentation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train_config,
    "fit": training.fit_model,
    "demo": training.run_demo,
    "test": evaluation.evaluate_checkpoint,
    "score": evaluation.score_predictions,
    "consistency": evaluation.score_consistency,
    "compare": evaluation.compare_runs,
    "predict": inference.predict_labels,
    "depth": inference.estimate_depth,
    "check": datasets.check_dataset,
    "select": datasets.select_frames,
    "to-cvat": datasets.pack_for_cvat,
    "propagate": video.propagate_labels,
    "pseudo-label": video.write_pseudo_labels,
    "distill": deployment.distill_model,
    "export": deployment.export_model,
    "profile": deployment.profile_model,
}
for name, function in COMMANDS.items():
    app.command(name)(function)
