"""`dalab to-cvat`."""

from pathlib import Path, PurePosixPath

from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.cvat_archive import is_unedited_archive, write_cvat_archive
from ..io.label_discovery import open_label_source
from ..utils.errors import InputError, raise_errors


def to_cvat(labels: str | Path, classes: ClassSetSource, out: str | Path, overwrite: bool = False) -> int:
    """Pack labels for CVAT's 'Segmentation mask 1.1' import, and return their number.

    Ignored pixels and the class `background` get no shape.

    Args:
        labels: A mask directory, the output of `predict`, or the export of a labelling tool.
        classes: A built-in class set, a class file, or labels that name their classes.
        out: The zip file to write.
        overwrite: Replace an archive that this function wrote.
    """
    path = Path(out)
    if path.exists() and not is_unedited_archive(path):
        raise InputError(f"{path} exists, and may hold labels of your own. Choose another `out`.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Replace it with `overwrite`, or choose another `out`.")
    class_set = load_classes(classes)
    source = open_label_source(Path(labels))
    raise_errors(source.errors)
    source.warn()
    # CVAT pairs by the whole file name, including a dataset tag such as `_leftImg8bit`.
    records = {
        str(PurePosixPath(name).with_name(record.path.stem)) if record.has_own_size else name: record
        for name, record in source.build_records(class_set).items()
    }
    write_cvat_archive(path, records, class_set)
    return len(records)
