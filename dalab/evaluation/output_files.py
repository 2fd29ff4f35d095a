"""Single-file outputs: JSON and CSV results, the comparison plot and the submission archive.

Each replaces an existing file only if that is empty or is dalab's own output of the same type. The writers
check this themselves. A command calls the `check_*` functions first, to fail before its slow work.
"""

import csv
import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..io.schemas.base import MAX_JSON_BYTES, VersionedSchema, read_json
from ..io.schemas.scores import ComparisonRecord, ProfileRecord, ScoresRecord
from ..runs.run_directory import RunDirectory
from ..utils.errors import InputError, check_choice
from ..utils.files import write_atomically, write_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CsvCell = str | float | None

MAX_INSPECTED_BYTES = MAX_JSON_BYTES  # dalab writes no larger table or plot
SCORE_COLUMN = "score"
COMPARISON_FIRST_COLUMNS = ["run", "seeds"]
COMPARISON_LAST_COLUMNS = ["seconds", "peak bytes"]

JSON_DESCRIPTIONS: dict[type[VersionedSchema], str] = {
    ScoresRecord: "a JSON file of scores",
    ComparisonRecord: "a JSON file of a comparison",
    ProfileRecord: "a JSON file of a profile",
}

PLOT_FORMATS = {".png": "png", ".svg": "svg", ".pdf": "pdf"}
PLOT_DPI = 120
# A plot's `Creator` is this prefix and the SHA-256 of the file as it is with the placeholder. So a plot that
# was edited, or a document that embeds one with its metadata, is not recognised.
PLOT_SIGNATURE_PREFIX = b"dalab plot "
PLACEHOLDER_DIGEST = b"0" * 64
RELEASED_DEFAULT_PLOT = "work_dirs/comparison.png"


def _is_run_file(path: Path) -> bool:
    """Return whether `path` is one that training writes in a run directory, even if it does not exist yet."""
    path = path.resolve()
    run = RunDirectory(path.parent)
    run_paths = (*run.list_state_paths(), *run.list_report_paths())
    return path in run_paths and run.description_path.is_file()


def _check_replaceable(path: Path, parameter: str, description: str, is_own: Callable[[Path], bool]) -> None:
    if _is_run_file(path):
        raise InputError(f"`{parameter}` is {path}, which is a file of that run. Choose another path.")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"`{parameter}` is {path}, which is not a regular file.")
    if path.stat().st_size and not is_own(path):
        raise InputError(
            f"`{parameter}` is {path}, which exists and is not {description} as dalab wrote it. "
            "Choose another path, or delete the file."
        )


def _is_own_json(path: Path, schemas: Iterable[type[VersionedSchema]] = JSON_DESCRIPTIONS) -> bool:
    for schema in schemas:
        with suppress(InputError):
            return "format" in read_json(path, schema).model_fields_set
    return False


def check_json_output(path: str | Path) -> None:
    """Raise `InputError` if `path` holds anything but dalab's scores, comparison or profile as JSON."""
    _check_replaceable(Path(path), "json", "a JSON file of results", _is_own_json)


def write_json_output(path: str | Path, content: Mapping[str, Any]) -> None:
    """Write `content` to `path`, if `check_json_output` allows it and it holds no other type of result."""
    check_json_output(path)
    for schema, description in JSON_DESCRIPTIONS.items():
        if schema.model_fields.keys() <= content.keys():
            _check_replaceable(Path(path), "json", description, partial(_is_own_json, schemas=[schema]))
    write_json(Path(path), content)


def _is_own_csv(path: Path, first_column: CsvCell = None) -> bool:
    """Return whether `path` is a table of dalab's, and has `first_column` if that is given."""
    if path.stat().st_size > MAX_INSPECTED_BYTES:
        return False
    try:
        with path.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        for row in rows:
            for cell in filter(None, row[1:]):
                float(cell)  # raises for text that the user added
    except (ValueError, csv.Error):
        return False
    if any(len(row) != len(header) for row in rows) or (first_column and header[:1] != [first_column]):
        return False
    if header[:2] == COMPARISON_FIRST_COLUMNS and header[-2:] == COMPARISON_LAST_COLUMNS:
        return True
    if header == [SCORE_COLUMN]:  # the report of a run without domains
        return not rows
    has_mean_row = any(row[:1] in (["mIoU"], ["TC"]) for row in rows)
    return header[:1] == [SCORE_COLUMN] and has_mean_row


def check_csv_output(path: str | Path) -> None:
    """Raise `InputError` if `path` holds anything but dalab's scores or comparison as CSV."""
    _check_replaceable(Path(path), "csv", "a CSV file of scores", _is_own_csv)


def _format_csv_cell(cell: CsvCell) -> CsvCell:
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"  # a spreadsheet would evaluate the name as a formula
    return f"{cell:.4f}" if isinstance(cell, float) else cell


def write_csv_output(path: str | Path, rows: Sequence[Sequence[CsvCell]]) -> None:
    """Write `rows` to `path`, if `check_csv_output` allows it and it holds no other type of table."""
    first_column = rows[0][0]
    description = "a CSV file of scores" if first_column == SCORE_COLUMN else "a CSV file of a comparison"
    _check_replaceable(Path(path), "csv", description, partial(_is_own_csv, first_column=first_column))
    with (
        write_atomically(Path(path)) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerows(map(_format_csv_cell, row) for row in rows)


def _replace_plot_digest(content: bytes, old_digest: bytes, new_digest: bytes) -> bytes:
    """Replace the digest in a plot's signature. The length is unchanged, so PDF offsets stay valid."""

    def encode_signature(digest: bytes) -> bytes:
        signature = PLOT_SIGNATURE_PREFIX + digest
        if content.startswith(b"\x89PNG"):  # the text chunk ends with its CRC
            signature += zlib.crc32(b"tEXtCreator\0" + signature).to_bytes(4, "big")
        return signature

    return content.replace(encode_signature(old_digest), encode_signature(new_digest), 1)


def _is_own_plot(path: Path) -> bool:
    if path.stat().st_size > MAX_INSPECTED_BYTES:
        return False
    content = path.read_bytes()
    signature = re.search(PLOT_SIGNATURE_PREFIX + rb"([0-9a-f]{64})", content)
    if signature is None:
        # Release 0.1.0 signed no plot. Users' figures also have Matplotlib's tag, so only this path counts.
        return path.absolute().match(RELEASED_DEFAULT_PLOT) and b"tEXtSoftware\0Matplotlib" in content
    unsigned_content = _replace_plot_digest(content, signature[1], PLACEHOLDER_DIGEST)
    return hashlib.sha256(unsigned_content).hexdigest().encode() == signature[1]


def check_plot_output(path: str | Path) -> None:
    """Raise `InputError` if `path` has an unknown suffix, or holds anything but an unedited dalab plot."""
    path = Path(path)
    check_choice(PLOT_FORMATS, path.suffix.lower(), "file type of the plot")
    _check_replaceable(path, "plot", "a plot", _is_own_plot)


def write_plot_output(path: str | Path, figure: "Figure") -> None:
    """Write `figure` to `path` with dalab's signature, if `check_plot_output` allows it."""
    path = Path(path)
    check_plot_output(path)
    buffer = io.BytesIO()
    metadata = {"Creator": (PLOT_SIGNATURE_PREFIX + PLACEHOLDER_DIGEST).decode()}
    figure.savefig(buffer, format=PLOT_FORMATS[path.suffix.lower()], dpi=PLOT_DPI, metadata=metadata)
    unsigned_content = buffer.getvalue()
    digest = hashlib.sha256(unsigned_content).hexdigest().encode()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_replace_plot_digest(unsigned_content, PLACEHOLDER_DIGEST, digest))


def _compute_archive_signature(archive: zipfile.ZipFile) -> bytes:
    """Return the comment of a submission. It covers the members, since archivers keep it when they edit."""
    members = json.dumps([(member.filename, member.CRC) for member in archive.infolist()])
    return f"dalab submission {hashlib.sha256(members.encode()).hexdigest()}".encode()


def _is_own_submission(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _compute_archive_signature(archive)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def check_submission_output(path: str | Path) -> None:
    """Raise `InputError` if `path` holds anything but an unedited submission that dalab wrote."""
    _check_replaceable(Path(path), "submission", "a submission archive", _is_own_submission)


@contextmanager
def create_submission_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Yield an empty archive that becomes `path` on success, if `check_submission_output` allows it."""
    check_submission_output(path)
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        yield archive
        archive.comment = _compute_archive_signature(archive)
