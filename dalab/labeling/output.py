"""Deciding whether a job starts, continues or replaces the label set in a directory, and running it."""

from contextlib import ExitStack

from ..io.clips import read_first_frame
from ..io.frame_output import describe_kept_result, list_existing_frame_files
from ..io.label_set import FRAME_FILE_SUFFIXES, OVERLAY_NAME, PROGRESS_DIRECTORY_NAME, LabelSet
from ..io.output_directory import OutputDirectory
from ..io.schemas.label_set import FRAME_LIST_NAME, MANIFEST_NAME, LabelSetManifest, read_label_set_manifest
from ..utils.errors import InputError, raise_errors
from ..utils.main_process import call_in_main_process
from .job import INPUT_KEY, LabellingJob, has_legacy_input_hash
from .shards import ClipLabeller
from .thresholds import Coverage
from .writer import LabelSetWriter


def write_label_set(
    label_set: LabelSet, job: LabellingJob, label_clip: ClipLabeller, overlay: bool, overwrite: bool
) -> Coverage:
    """Run `job` to completion. Every process of a distributed job calls this.

    A replacement is a label set of its own in the staging directory, so it continues like any other, and
    the old set is intact until the new one is complete.

    Args:
        overlay: Write `overlay.mp4`.
        overwrite: Replace a finished set, or another job's. An unfinished set of this job still continues.

    Raises:
        InputError: Before labelling, if the directory cannot take the set. For damaged input, once every
            readable frame is written.
    """
    label_set.check_no_path_overlap(*job.source_files)
    staged_set = LabelSet(label_set.output.staging_directory)
    with ExitStack() as lock_stack:

        def lock_and_prepare() -> bool:
            lock_stack.enter_context(label_set.output.lock())
            return _prepare_directory(label_set, staged_set, job, overwrite)

        is_staged = call_in_main_process(lock_and_prepare)
        manifest = LabelSetWriter(staged_set if is_staged else label_set, job, overlay).write_frames(
            label_clip
        )
        is_kept = not is_staged or call_in_main_process(lambda: _commit_replacement(label_set, job, manifest))
    if not is_kept:
        raise_errors(manifest.errors, footer=describe_kept_result(label_set.output))
    frame_count = manifest.frame_count or 0
    ending = f"{label_set.path} holds the {frame_count} frames that could be read." if frame_count else ""
    raise_errors(manifest.errors, footer=ending)
    return Coverage(label_set.path, frame_count, manifest.model_dump(by_alias=True)["coverage"])


def _prepare_directory(label_set: LabelSet, staged_set: LabelSet, job: LabellingJob, overwrite: bool) -> bool:
    """Check that the job may write to the directory, and return whether it writes to `staged_set`."""
    output = label_set.output
    manifest = read_label_set_manifest(label_set.path)
    changes = job.list_changes(label_set, manifest, overwrite) if manifest else []
    label_set.adopt_legacy_files()
    if manifest and not changes and not (overwrite and manifest.complete):
        return False

    if manifest is None and OutputDirectory(label_set.path, "predict").has_files():
        raise InputError(
            f"{label_set.path} holds the output of `dalab predict`, which this command does not replace. "
            "Choose another `out`."
        )
    own_names = output.list_files()
    names = [*own_names, MANIFEST_NAME, FRAME_LIST_NAME, OVERLAY_NAME]
    for directory_name, suffix in FRAME_FILE_SUFFIXES.items():
        names += list_existing_frame_files(output, job.clips, directory_name, suffix)
    output.check_replaceable(dict.fromkeys(names))
    if manifest is None:
        for directory_name in (*FRAME_FILE_SUFFIXES, PROGRESS_DIRECTORY_NAME):
            output.check_no_foreign_files(directory_name)
    if own_names and not overwrite:
        cause = f"made with other {', '.join(changes)}" if manifest else f"but no {MANIFEST_NAME}"
        if manifest and has_legacy_input_hash(manifest) and INPUT_KEY in changes:
            cause += (
                ". dalab 0.1.0 recorded only the sizes and modification times of the input files, so the "
                "cause may be that they were copied; the labels are then still valid"
            )
        raise InputError(
            f"{label_set.path} holds labels {cause}. Replace them with `overwrite`, or choose another `out`."
        )
    read_first_frame(job.clips)  # raises if no frame is readable
    if not own_names:
        output.discard_staging()
        return False
    staged_manifest = read_label_set_manifest(staged_set.path) if output.read_staged_record() else None
    if staged_manifest is None or job.list_changes(staged_set, staged_manifest, overwrite):
        output.begin_staging(job.build_record())
    staged_set.output.state_directory.mkdir(parents=True, exist_ok=True)
    return True


def _commit_replacement(label_set: LabelSet, job: LabellingJob, manifest: LabelSetManifest) -> bool:
    """Install the staged set, unless damaged input cost it frames of the old one. Return whether it was."""
    output = label_set.output
    if manifest.errors:
        replaced_names = list_existing_frame_files(output, job.clips, "labels")
        if not manifest.frame_count or not set(output.list_staged_files()).issuperset(replaced_names):
            output.discard_staging()
            return False
    output.commit(stale_names=output.list_files())
    return True
