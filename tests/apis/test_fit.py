"""`dalab fit`, and `load`, `select` and the report on its runs."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes, scenes
from dalab.engine.hooks import SaveHook
from dalab.planning.timed import DeadlineHook
from dalab.runs.run_directory import RunDirectory
from tests.utils.datasets import save_image
from tests.utils.processes import call_without_gpu
from tests.utils.training import limit_planned_steps, read_saved_step, read_visible_files

pytestmark = pytest.mark.slow

CLASSES = ['<img src=x onerror="document.title=1">', *scenes.CLASSES[1:]]  # the report must escape the first
STEP_COUNT = 60


def get_pair(dataset, name):
    return dataset / name / "images", dataset / name / "labels"


def run_fit(dataset, encoder, output_directory, step_count=STEP_COUNT, **options):
    options = {"validation": get_pair(dataset, "val"), "classes": CLASSES, "encoder": encoder, **options}
    with limit_planned_steps(step_count):
        dalab.fit(get_pair(dataset, "source"), dataset / "target/images", out=output_directory, **options)


def run_interrupted_fit(dataset, encoder, output_directory):
    def interrupt_after_checkpoint(self, runner, batch_idx, data_batch=None):
        self.interval = 20
        if batch_idx == 45:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SaveHook, "before_train_iter", interrupt_after_checkpoint)
        run_fit(dataset, encoder, output_directory)


@pytest.fixture(scope="module")
def fitted_run(synthetic_dataset, encoder_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fitted")
    call_without_gpu(run_fit, synthetic_dataset, encoder_directory, directory)
    return directory


def assert_same_model(actual_run, expected_run):
    actual, expected = (load_file(run / "model.safetensors") for run in (actual_run, expected_run))
    assert_close(actual, expected, rtol=0, atol=0)


def test_fitted_model_learns_and_predicts_without_the_encoder(
    fitted_run, synthetic_dataset, encoder_directory, tmp_path
):
    scores = json.loads((fitted_run / "metrics.json").read_text())
    images, labels = get_pair(synthetic_dataset, "val")
    moved_encoder = shutil.move(encoder_directory, tmp_path / "encoder")
    try:
        label_paths = dalab.predict(fitted_run, images, tmp_path)
        model = dalab.load(fitted_run)
    finally:
        shutil.move(moved_encoder, encoder_directory)
    actual_score = dalab.score(tmp_path / "labels", labels, CLASSES).to_json()["mIoU"]
    assert actual_score == pytest.approx(scores["mIoU"], abs=0.1)
    assert scores["aAcc"] > 40
    image_path = next(images.glob(f"{label_paths[0].stem}.*"))
    for image in (image_path, Image.open(image_path), np.asarray(Image.open(image_path))):
        assert np.array_equal(model.predict(image), Image.open(label_paths[0]))
    with pytest.raises(InputError, match="uint8"):
        model.predict(np.zeros((3, 20, 20)))


def test_stored_config_reproduces_the_model(fitted_run, tmp_path):
    call_without_gpu(dalab.train, fitted_run / "config.json", tmp_path)
    assert_same_model(tmp_path, fitted_run)


def test_stored_config_decay_follows_max_iters(fitted_run, tmp_path):
    dalab.train(fitted_run / "config.json", tmp_path, {"train_cfg.max_iters": 27})
    rates = {
        line["step"]: line["train/lr"] for line in RunDirectory(tmp_path).read_history() if "train/lr" in line
    }
    assert rates[25] == pytest.approx(4e-3 * (1 - 24 / 26))


def test_fit_resumes_exactly_with_moved_data_and_rejects_changed_data(
    fitted_run, synthetic_dataset, encoder_directory, tmp_path
):
    run = tmp_path / "run"
    call_without_gpu(run_interrupted_fit, synthetic_dataset, encoder_directory, run)
    with pytest.raises(InputError, match="already holds a run"):
        run_fit(synthetic_dataset, encoder_directory, run)
    with pytest.raises(InputError, match="other folders"):
        dalab.fit(get_pair(synthetic_dataset, "val"), classes=CLASSES, out=run, resume=True)
    with pytest.raises(InputError, match="`seed` is 1, but was 0"):
        run_fit(synthetic_dataset, encoder_directory, run, resume=True, seed=1)
    moved_dataset = shutil.copytree(synthetic_dataset, tmp_path / "moved")
    moved_encoder = shutil.copytree(encoder_directory, tmp_path / "moved_encoder")
    call_without_gpu(run_fit, moved_dataset, moved_encoder, run, resume=True)
    assert_same_model(run, fitted_run)
    config = json.loads((run / "config.json").read_text())
    assert config["streams"]["labelled"]["dataset"]["images"].startswith(str(moved_dataset))
    assert config["model"]["backbone"]["pretrained"] == str(moved_encoder)
    other_encoder = shutil.copytree(encoder_directory, tmp_path / "other_encoder")
    (other_encoder / "config.json").write_text("{}")
    with pytest.raises(InputError, match="other encoder"):
        run_fit(moved_dataset, other_encoder, run, resume=True)
    min((moved_dataset / "target/images").iterdir()).unlink()
    with pytest.raises(InputError, match=r"content of streams\.unlabelled has changed"):
        run_fit(moved_dataset, encoder_directory, run, resume=True)


def test_deadline_truncates_the_plan(fitted_run, synthetic_dataset, encoder_directory, tmp_path, monkeypatch):
    def pass_deadline(self, runner, batch_idx, data_batch=None, outputs=None):
        if batch_idx == 39:
            self.deadline -= 1e6

    monkeypatch.setattr(DeadlineHook, "after_train_iter", pass_deadline)
    run_fit(synthetic_dataset, encoder_directory, tmp_path, seed=1)
    assert read_saved_step(tmp_path) == 41
    assert dalab.compare([fitted_run, tmp_path]).groups[0].seeds == [0, 1]
    for config in (json.loads((tmp_path / "config.json").read_text()), RunDirectory(tmp_path).read()[0]):
        assert (config["train_cfg"]["max_iters"], config["param_scheduler"][-1]["end"]) == (41, STEP_COUNT)


def test_command_fits_two_classes_of_mixed_sizes_without_validation(encoder_directory, tmp_path, run_cli):
    for seed, size in enumerate([(128, 64), (90, 120), (201, 77), (128, 64)]):
        scene = scenes.render(seed, "simulated", size)
        label = np.where(scene.label == scenes.CLASSES.index("road"), 255, 0).astype(np.uint8)
        save_image(tmp_path / f"images{seed % 2}/{seed}.jpg", scene.image)
        save_image(tmp_path / f"labels{seed % 2}/{seed}.png", label)
    (tmp_path / "classes.txt").write_text("other\nroad\n")
    run = tmp_path / "run"
    arguments = ["--classes", tmp_path / "classes.txt", "--encoder", encoder_directory, "--out", run]
    for index in range(2):
        arguments += ["--labelled", tmp_path / f"images{index}", tmp_path / f"labels{index}"]
    with limit_planned_steps(STEP_COUNT):
        status, output = run_cli("fit", *arguments)
    assert status == 0
    assert "mIoU" not in output + (run / "metrics.json").read_text()
    assert "confidence" in output
    assert "there is no score" in (run / "report.html").read_text(encoding="utf-8")
    prediction = dalab.load(run).predict(tmp_path / "images1/1.jpg")
    assert (prediction == (np.asarray(Image.open(tmp_path / "labels1/1.png")) > 0)).mean() > 0.85
    assert run_cli("fit", "--labelled", tmp_path / "images0", "--classes", "camvid", "--out", run)[0] == 2


def test_overwrite_keeps_the_run_on_invalid_input_or_an_edited_config(
    fitted_run, synthetic_dataset, encoder_directory, tmp_path
):
    run = shutil.copytree(fitted_run, tmp_path / "run")
    for options, message in (
        (dict(validation=get_pair(synthetic_dataset, "target")), "is for validation"),
        (dict(minutes=0), "minutes"),
    ):
        with pytest.raises(InputError, match=message):
            run_fit(synthetic_dataset, encoder_directory, run, overwrite=True, **options)
    assert read_visible_files(run) == read_visible_files(fitted_run)
    (run / "config.json").write_text("{}")
    with pytest.raises(InputError, match=r"config\.json was edited"):
        run_fit(synthetic_dataset, encoder_directory, run, overwrite=True)
    shutil.copy(fitted_run / "config.json", run)
    run_fit(synthetic_dataset, encoder_directory, run, step_count=2, overwrite=True)
    assert (
        json.loads((run / "config.json").read_text())["train_cfg"]["max_iters"] == read_saved_step(run) == 2
    )


def test_fit_never_replaces_a_config_of_the_user(synthetic_dataset, encoder_directory, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match=r"config\.json was not written by"):
        run_fit(synthetic_dataset, encoder_directory, tmp_path, overwrite=True)


def test_report_renders_in_a_browser(fitted_run):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        pytest.skip("needs Chromium")
    class_scores = json.loads((fitted_run / "metrics.json").read_text())["IoU"].values()
    urls = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport=dict(width=400, height=800))
        page.on("request", lambda request: urls.append(request.url))
        page.goto((fitted_run / "report.html").as_uri())
        assert page.title() == fitted_run.name
        assert len([url for url in urls if not url.startswith("data:")]) == 1
        assert page.locator("th[scope=row]").all_inner_texts() == CLASSES
        assert page.locator("td b").all_inner_texts() == [
            f"{score:.1f}" for score in class_scores if score is not None
        ]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 15
        assert page.locator("polyline").count() >= 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        frame_scores = [float(text.split()[-1]) for text in page.locator(".name small").all_inner_texts()]
        assert frame_scores[0] == max(frame_scores)
        assert frame_scores[3] == min(frame_scores)


def test_select_skips_duplicates_and_writes_a_subset_list(encoder_directory, fitted_run, tmp_path, run_cli):
    pool = tmp_path / "pool"
    selection = tmp_path / "selection"
    for index in range(9):
        save_image(pool / f"same{index}.png", scenes.render(0, "simulated", (128, 64)).image)
    save_image(pool / "night/other.jpg", scenes.render(1, "dusk", (100, 70)).image)
    options = ("--count", 2, "--encoder", encoder_directory, "--out", selection)
    assert run_cli("select", pool, *options, "--model", fitted_run)[0] == 0
    dataset = RoadScenes("camvid", images=pool, labelled=False, subset=selection / "selected.txt")
    assert [frame.name for frame in dataset.frames] == ["night/other", "same0"]
    assert (selection / "images/night/other.jpg").read_bytes() == (pool / "night/other.jpg").read_bytes()
    assert "already holds" in run_cli("select", pool, *options)[0]
    paths = dalab.select(pool, 1, tmp_path / "next", known=pool / "night", encoder=encoder_directory)
    assert paths[0].name == "same0.png"
    with pytest.raises(InputError, match=r"11.* 10"):
        dalab.select(pool, 11, tmp_path / "too_many", encoder=encoder_directory)
