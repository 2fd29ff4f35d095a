"""Single-file outputs replace dalab's own files, and never a user's."""

import shutil
import zipfile
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image

from dalab import InputError
from dalab.deployment.profiling import Profile
from dalab.evaluation import Report
from dalab.evaluation.output_files import check_json_output, create_submission_archive, write_plot_output
from dalab.evaluation.reports.comparison import Comparison, RunGroup

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures/release_0_1_0"
REPORT = Report({"val": {"mIoU": 50.0, "IoU": {"road": 50.0, "car": None}}})
CONSISTENCY_REPORT = Report({"drive": {"TC": 50.0, "IoU": {"road": 50.0, "car": None}}})
COMPARISON = Comparison("mIoU", [RunGroup("run", ["runs/a"], [0], {"val": [50.0]}, None, None, [])])
PROFILE = Profile("enet", (64, 32), "CPU", 10, None, 1.0, 100)


def assert_write_is_rejected(write, path, parameter):
    original_content = path.read_bytes()
    with pytest.raises(InputError, match=f"`{parameter}` is .*{path.name}, which exists"):
        write(path)
    assert path.read_bytes() == original_content


def write_empty_plot(path):
    write_plot_output(path, Figure((1, 1)))


def write_archive(path, content="labels"):
    with create_submission_archive(path) as archive:
        archive.writestr("a.png", content)


def test_results_replace_empty_files_and_earlier_results(tmp_path):
    json_path = tmp_path / "scores.json"
    csv_path = tmp_path / "scores.csv"
    json_path.touch()
    csv_path.touch()
    for result in (Report({}), CONSISTENCY_REPORT, REPORT, REPORT):
        result.write_json(json_path)
        result.write_csv(csv_path)
    assert csv_path.read_text().startswith("score,val")
    for _ in range(2):
        COMPARISON.write_json(tmp_path / "comparison.json")
        COMPARISON.write_csv(tmp_path / "comparison.csv")
        PROFILE.write_json(tmp_path / "profile.json")
    assert "enet" in (tmp_path / "profile.json").read_text()


def test_result_does_not_replace_another_type_of_result(tmp_path):
    REPORT.write_json(tmp_path / "scores.json")
    REPORT.write_csv(tmp_path / "scores.csv")
    assert_write_is_rejected(COMPARISON.write_json, tmp_path / "scores.json", "json")
    assert_write_is_rejected(PROFILE.write_json, tmp_path / "scores.json", "json")
    assert_write_is_rejected(COMPARISON.write_csv, tmp_path / "scores.csv", "csv")


@pytest.mark.parametrize("result", [REPORT, COMPARISON])
def test_table_with_an_added_text_column_is_not_replaced(result, tmp_path):
    path = tmp_path / "scores.csv"
    result.write_csv(path)
    path.write_text("".join(f"{line},note\n" for line in path.read_text().splitlines()))
    assert_write_is_rejected(result.write_csv, path, "csv")


def test_result_is_not_written_to_the_files_of_a_run(tmp_path):
    REPORT.write_json(tmp_path / "metrics.json")
    (tmp_path / "run.json").write_text("{}")
    for name, write in (("metrics.json", REPORT.write_json), ("metrics.csv", REPORT.write_csv)):
        with pytest.raises(InputError, match="is a file of that run"):
            write(tmp_path / name)
    REPORT.write_json(tmp_path / "scores.json")


def test_results_replace_those_of_release_0_1_0(tmp_path):
    for name, write in (("metrics.json", REPORT.write_json), ("metrics.csv", REPORT.write_csv)):
        path = Path(shutil.copy(FIXTURE_DIRECTORY / "finished_run" / name, tmp_path))
        write(path)
        assert "sidewalk" not in path.read_text()


@pytest.mark.parametrize(
    "content",
    [
        b'{"images": [], "annotations": [], "categories": []}',
        b'{"format": 1, "classes": {}, "config": {}}',
        b'{"domains": {}}',
        b"[]",
        b"id,name\n0,road\n",
        b"score,name\n0.9,road\n",
        b"score\n0.9\n",
        b"\n",
        b"\x89PNG\r\n\x1a\n\0",
    ],
)
def test_results_do_not_replace_other_files(content, tmp_path):
    path = tmp_path / "annotations"
    path.write_bytes(content)
    for result in (REPORT, COMPARISON, PROFILE):
        assert_write_is_rejected(result.write_json, path, "json")
    for result in (REPORT, COMPARISON):
        assert_write_is_rejected(result.write_csv, path, "csv")


def test_directory_is_rejected_as_an_output_file(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        check_json_output(tmp_path)


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.pdf"])
def test_plot_replaces_only_an_unedited_plot(name, tmp_path):
    path = tmp_path / name
    write_empty_plot(path)
    write_empty_plot(path)
    path.write_bytes(path.read_bytes() + b"\n")  # an edit that keeps the metadata
    assert_write_is_rejected(write_empty_plot, path, "plot")
    Figure((1, 1)).savefig(path)
    assert_write_is_rejected(write_empty_plot, path, "plot")


def test_signed_png_has_valid_checksums(tmp_path):
    write_empty_plot(tmp_path / "plot.png")
    with Image.open(tmp_path / "plot.png") as image:
        assert image.info["Creator"].startswith("dalab plot ")
        assert not image.info["Creator"].endswith("0" * 64)
        image.verify()


def test_default_plot_path_replaces_a_released_plot_but_not_a_photo(tmp_path):
    path = tmp_path / "work_dirs/comparison.png"
    path.parent.mkdir()
    Figure((1, 1)).savefig(path)
    write_empty_plot(path)
    Image.new("RGB", (4, 4)).save(path)
    assert_write_is_rejected(write_empty_plot, path, "plot")


def test_submission_replaces_only_an_unedited_submission(tmp_path):
    path = tmp_path / "labels.zip"
    write_archive(path)
    write_archive(path, "new labels")
    with zipfile.ZipFile(path, "a") as archive:
        assert archive.read("a.png") == b"new labels"
        archive.writestr("b.png", "the user's label")
    assert_write_is_rejected(write_archive, path, "submission")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.png", "the user's label")
    assert_write_is_rejected(write_archive, path, "submission")
    path.write_text("not an archive")
    assert_write_is_rejected(write_archive, path, "submission")
