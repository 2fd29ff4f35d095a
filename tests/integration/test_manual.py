"""Check the manual's text, and run its commands and examples as written on small files.

Only sizes differ: configs are shrunk, time-budgeted plans are short, and the encoder is tiny.
"""

import ast
import importlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main
from mmengine.config import Config
from mmengine.runner import Runner
from safetensors.torch import load_file

import dalab
from dalab.datasets import scenes
from dalab.runs import config as config_loading
from dalab_cli import expand_multi_value_flags
from dalab_cli.commands import app
from tests.utils.clips import render_drive, write_frames, write_video
from tests.utils.configs import build_small_student, build_tiny_config, shrink_config, strip_downloads
from tests.utils.datasets import CAMVID_ID, TRAIN_ID, render_scene, save_image, write_public_datasets
from tests.utils.training import limit_planned_steps

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
PAGES = {
    path.stem: path.read_text(encoding="utf-8")
    for path in [REPOSITORY_DIRECTORY / "README.md", *sorted((REPOSITORY_DIRECTORY / "docs").glob("*.md"))]
}
CLI_COMMANDS = typer.main.get_group(app).commands


def extract_code_blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def extract_commands(text):
    """Return the arguments of each shell line in `text` that calls dalab."""
    lines = "".join(extract_code_blocks(text, "sh")).replace("\\\n", " ").splitlines()
    matches = [re.search(r"(?:^dalab |dalab_cli |tools/(?=train|test))(.*)", line) for line in lines]
    return [
        shlex.split(match[1].replace("train.py", "train", 1), comments=True) for match in matches if match
    ]


def get_section(page, heading_prefix):
    return next(section for section in PAGES[page].split("\n## ") if section.startswith(heading_prefix))


def run_commands(run_cli, commands):
    assert commands
    for arguments in commands:
        exit_status, _ = run_cli(*arguments)
        assert exit_status == 0, arguments


def run_example(text):
    """Execute the first Python block of `text`, and return its global variables."""
    variables = {}
    exec(extract_code_blocks(text, "python")[0], variables)
    return variables


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if extract_commands(text)])
def test_commands_parse_and_their_configs_load(page):
    for name, *arguments in extract_commands(PAGES[page]):
        context = CLI_COMMANDS[name].make_context(name, expand_multi_value_flags(arguments))
        assert not context.args
        if "config" in context.params:
            assert config_loading.load_config(context.params["config"]).model


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_python_examples_parse(page):
    examples = extract_code_blocks(PAGES[page], "python")
    assert len(examples) == PAGES[page].count("```python")
    for code in examples:
        assert ast.parse(code, page).body


@pytest.mark.parametrize("page", [page for page in PAGES if page != "README"])
def test_page_has_a_title_and_is_listed_in_the_readme(page):
    assert PAGES[page].startswith("# ")
    assert f"](docs/{page}.md) |" in PAGES["README"]


@pytest.mark.parametrize(
    ("term", "page"),
    [
        ("domain adaptation", "model_zoo"),
        ("semi-supervised learning", "model_zoo"),
        ("active learning", "fit"),
        ("EMA", "training"),
        ("distributed", "distributed"),
        ("test-time augmentation", "inference"),
        ("sliding-window inference", "inference"),
        ("loss", "extending"),
        ("backbone", "extending"),
        ("dataset format", "extending"),
        ("label formats", "labels"),
    ],
)
def test_search_term_is_in_a_heading_of_its_page(term, page):
    assert re.search(rf"^#+ .*\b{term}\b", PAGES[page], re.IGNORECASE | re.MULTILINE)


def test_readme_starts_with_the_standard_terms():
    first_sentence = " ".join(PAGES["README"].partition(". ")[0].split())
    for term in ("unsupervised domain adaptation", "semi-supervised semantic segmentation", "MMSegmentation"):
        assert term in first_sentence


def test_source_paths_in_the_manual_exist():
    paths = re.findall(r"`((?:dalab|tests|checks|tools|configs)/[\w/]+\.(?:py|sh))`", "".join(PAGES.values()))
    location_table = PAGES["extending"].partition("\n## ")[0]
    paths += [f"dalab/{path}" for path in re.findall(r"`(\w+/[\w/.]*)`", location_table) if path != "dalab/"]
    assert "dalab/models/losses.py" in paths
    assert [path for path in paths if not (REPOSITORY_DIRECTORY / path).exists()] == []


def test_upstream_install_command_lists_every_dependency():
    pyproject = (REPOSITORY_DIRECTORY / "pyproject.toml").read_text(encoding="utf-8")
    dependency_list = pyproject.partition("\ndependencies = [")[2].partition("\n]")[0]
    dependencies = set(re.findall(r'^ +"([\w-]+)', dependency_list, re.MULTILINE))
    upstream_packages = {"matplotlib", "torch", "torchvision", "onedl-mmcv", "onedl-mmengine"}
    upstream_packages.add("onedl-mmsegmentation")
    listed_words = set(re.findall(r"[\w-]+", get_section("installation", "In an existing")))
    assert upstream_packages < dependencies
    assert dependencies - upstream_packages - listed_words == set()


def build_single_stage_student():
    """Return a model config with few layers, since the time of an ONNX export grows with their number."""
    model = build_small_student("tiny")
    model["backbone"].update(num_stages=1, strides=(2,), dilations=(1,), out_indices=(0,))
    model["decode_head"].update(in_channels=[16], in_index=[0])
    return model


@pytest.fixture(scope="module")
def workspace_template(synthetic_dataset, tmp_path_factory):
    """A directory with the input files that the manual names."""
    directory = tmp_path_factory.mktemp("manual")
    write_public_datasets(directory / "data")
    for split_index, split in enumerate(["train", "val", "test"]):
        for frame_index, name in enumerate(["0001TP_1", "0001TP_2", "0016E5_1", "0016E5_2"]):
            # Training refuses a frame that is also in a domain, so each split has its own seeds.
            image, label = render_scene(4 * split_index + frame_index, CAMVID_ID)
            save_image(directory / f"data/camvid/{split}/{name}.png", image)
            save_image(directory / f"data/camvid/{split}annot/{name}.png", label)
    shutil.copytree(synthetic_dataset / "source", directory / "my")
    shutil.copytree(synthetic_dataset / "val", directory / "val")
    for name in ("my/classes.txt", "classes.txt"):
        (directory / name).write_text("\n".join(scenes.CLASSES))
    images, labels = render_drive(frame_count=13)
    for name in ("drive", "other_drive", "highway"):
        write_video(directory / f"{name}.mp4", images)
    write_frames(directory / "keys", labels, 6)
    for index, image in enumerate(images[:3]):
        save_image(directory / f"left/{index}.png", image[:, :-16])
        save_image(directory / f"right/{index}.png", image[:, 16:])
    return directory


@pytest.fixture
def docs_workspace(encoder_directory, workspace_template, tmp_path, monkeypatch):
    """Change to a copy of `workspace_template`, and shrink every config and plan."""
    read_config_file = config_loading._read_config_file

    def read_small_config(path):
        config = read_config_file(path)
        if "r18" in str(path) or "coarse" in str(path):
            config.model = build_single_stage_student()
        config.model = strip_downloads(config.model)
        shrink_config(config._cfg_dict)
        config.merge_from_dict({"num_workers": 0, "visualizer.vis_backends": []})
        return config

    monkeypatch.setattr(config_loading, "_read_config_file", read_small_config)
    for module_name in ("dalab.planning.fitting", "dalab.apis.select"):
        module = importlib.import_module(module_name)
        monkeypatch.setattr(module, "get_default_encoder", lambda: encoder_directory)
    monkeypatch.setattr("dalab.deployment.profiling.TIMED_SECONDS", 0)
    monkeypatch.delenv("DALAB_DATA")
    monkeypatch.chdir(shutil.copytree(workspace_template, tmp_path / "workspace"))
    with limit_planned_steps(3):
        yield


@pytest.mark.slow
def test_quickstart_trains_on_gta5(docs_workspace, run_cli):
    run_commands(run_cli, extract_commands(get_section("quickstart", "Domain adaptation")))
    assert Path("runs/daformer/report.html").exists()


@pytest.mark.slow
def test_quickstart_exports_a_model_from_a_phone_video(docs_workspace, run_cli):
    pytest.importorskip("onnxruntime")
    images, labels = render_drive(size=(96, 160))
    write_video(Path("phone.mp4"), [image.swapaxes(0, 1)[:, ::-1] for image in images], rotation=90)
    section = get_section("quickstart", "From a phone")
    select_command, *remaining_commands = extract_commands(section)
    run_commands(run_cli, [select_command])
    for path in Path("five/images/phone").iterdir():
        save_image(Path("five/labels/phone", path.name), labels[int(path.stem)])
    assert len(remaining_commands) == 4
    run_commands(run_cli, remaining_commands)
    assert run_example(section)["labels"].shape == (480, 270)
    assert Path("phone_labels/overlay.mp4").exists()


@pytest.mark.slow
def test_quickstart_plugins_train_under_the_mmsegmentation_runner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        image, label = render_scene(seed, TRAIN_ID)
        save_image(Path(f"frames/{seed}_leftImg8bit.png"), image)
        save_image(Path(f"frames/{seed}_gtFine_labelTrainIds.png"), label)
    model = build_small_student("tiny")
    model["decode_head"].update(num_classes=19, loss_decode=dict(type="CrossEntropyLoss", use_sigmoid=False))
    model["data_preprocessor"]["size"] = (64, 64)
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="LoadAnnotations"),
        dict(type="RandomCrop", crop_size=(64, 64)),
        dict(type="PhotoMetricDistortion"),
        dict(type="PackSegInputs"),
    ]
    dataset = dict(
        type="CityscapesDataset",
        data_prefix=dict(img_path="frames", seg_map_path="frames"),
        pipeline=pipeline,
    )
    base_config = dict(
        model=model,
        train_dataloader=dict(dataset=dataset, batch_size=2, sampler=dict(type="InfiniteSampler")),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=3e-3)),
        train_cfg=dict(by_epoch=False, max_iters=10),
        default_scope="mmseg",
        work_dir="run",
    )
    Path("my_config.py").write_text("".join(f"{key} = {value!r}\n" for key, value in base_config.items()))
    Path("mixed.py").write_text(extract_code_blocks(get_section("quickstart", "Add DepthMix"), "python")[0])
    runner = Runner.from_cfg(Config.fromfile("mixed.py"))
    runner.train()
    losses = runner.message_hub.get_scalar("train/loss").data[0]
    assert losses[-1] < losses[0]
    assert "Relaxation" in str(runner.model.decode_head.loss_decode)
    assert "DepthMix" in str([type(transform) for transform in runner.train_dataloader.dataset.pipeline])


@pytest.mark.slow
def test_quickstart_compares_three_runs(docs_workspace, run_cli):
    run_commands(run_cli, extract_commands(get_section("quickstart", "Compare three")))
    assert len(Path("comparison.csv").read_text().splitlines()) == 4


@pytest.mark.slow
def test_fit_check_deployment_and_schedule_commands_run_in_order(docs_workspace, run_cli):
    pytest.importorskip("onnxruntime")
    run_commands(run_cli, extract_commands(PAGES["datasets"] + PAGES["fit"] + PAGES["deployment"]))
    assert Path("preview.png").exists()
    shutil.copytree("runs/mine", "RUN")
    run_commands(run_cli, extract_commands(get_section("inference", "Keyframe schedules")))
    assert len(list(Path("scheduled/labels/drive").iterdir())) == 13


@pytest.mark.slow
def test_video_and_distillation_commands_run_in_order(docs_workspace, run_cli):
    sections = [
        get_section("video", "From a video"),
        get_section("video", "`dalab propagate`"),
        get_section("losses", "Distillation"),
    ]
    run_commands(run_cli, extract_commands("".join(sections)))
    assert len(list(Path("predictions/labels/highway").iterdir())) == 13


@pytest.mark.slow
def test_python_calls_run_in_order(docs_workspace):
    pytest.importorskip("onnxruntime")
    save_image(Path("photo.jpg"), render_scene(0, TRAIN_ID)[0])
    assert run_example(PAGES["python"])["label"].shape == (64, 128)
    assert Path("small.onnx").exists()


@pytest.mark.slow
def test_inference_and_evaluation_commands_run_in_order(docs_workspace, run_cli):
    dalab.train("gta5/daformer_mitb5.py", "RUN")
    shutil.copytree("RUN", "work_dirs/camvid/one")
    shutil.copytree("RUN", "runs/mine")
    image, label = render_scene(20, TRAIN_ID)
    save_image(Path("data/dark_zurich/rgb_anon/val/night/a/a_rgb_anon.png"), image)
    save_image(Path("data/dark_zurich/gt/val/night/a/a_gt_labelTrainIds.png"), label)
    shutil.copytree("data/cityscapes/leftImg8bit/val", "INPUT")
    image_sections = [
        PAGES["inference"].partition("## Keyframe schedules")[0],
        PAGES["evaluation"].partition("## `dalab consistency`")[0],
    ]
    run_commands(run_cli, extract_commands("".join(image_sections)))
    assert len(list(Path("augmented/labels").rglob("*.png"))) == 4
    shutil.rmtree("DIR")
    dalab.predict("RUN", "drive.mp4", "DIR")
    run_commands(run_cli, extract_commands(get_section("evaluation", "`dalab consistency`")))
    assert 0 < json.loads(Path("scores.json").read_text())["TC"] <= 100


@pytest.mark.slow
def test_depth_commands_without_downloads_run(docs_workspace, run_cli):
    shutil.copytree("data/camvid/val", "images")
    shutil.copytree("data/camvid/valannot", "labels")
    _, *offline_commands = extract_commands(PAGES["depth"])
    assert len(offline_commands) == 3
    for arguments in offline_commands:
        if "--learn" in arguments:
            arguments.extend(["--steps", "2"])
        run_commands(run_cli, [arguments])
        assert Path("made/depth.jpg").exists()
        shutil.rmtree("made")


WITHOUT_DEPTH_OPTIONS = {
    "streams.source.dataset.depth": False,
    "streams.target.dataset.depth": False,
    "domains.cityscapes.depth": False,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "keyword", "base_name", "options"),
    [
        ("depth", "from_labels", "dacs_segformer_b0", {}),
        ("depth", "TwoStream", "dacs_segformer_b0", WITHOUT_DEPTH_OPTIONS),
        ("video", "highway.mp4", "dacs_segformer_b0", {}),
        ("losses", "BoundaryRelaxationLoss", "dacs_ddrnet23s", {}),
    ],
)
def test_config_fragment_trains_on_a_shipped_config(docs_workspace, page, keyword, base_name, options):
    fragment = next(code for code in extract_code_blocks(PAGES[page], "python") if keyword in code)
    base_path = REPOSITORY_DIRECTORY / f"configs/gta5/{base_name}.py"
    Path("fragment.py").write_text(f"_base_ = {str(base_path)!r}\n{fragment}")
    assert list(dalab.train("fragment.py", "run", options).domains) == ["cityscapes"]
    assert keyword in Path("run/run.json").read_text()


@pytest.mark.slow
def test_example_config_trains_alone_and_as_a_recipe(docs_workspace):
    shutil.copytree(REPOSITORY_DIRECTORY / "configs/_base_", "configs/_base_")
    Path("configs/mine").mkdir()
    Path("my/images").rename("my/renders")
    Path("my/labels").rename("my/render_labels")
    shutil.copytree("val/images", "my/footage")
    Path("val/images").rename("my/check")
    Path("val/labels").rename("my/check_labels")
    config_code, stages_code = extract_code_blocks(PAGES["configs"], "python")
    recipe_code = config_code.replace("dacs.py", "source_only.py") + stages_code
    for name, code in (("single_stage", config_code), ("recipe", recipe_code)):
        Path(f"configs/mine/{name}_r18.py").write_text(code)
        assert list(dalab.train(f"configs/mine/{name}_r18.py", name).domains) == ["camera"]
    assert Path("recipe/stages/labels/labels").exists()


@pytest.mark.slow
def test_custom_loss_and_backbone_examples_train_with_sliding_windows(synthetic_dataset, tmp_path):
    config = build_tiny_config(synthetic_dataset, 1, **{"default_hooks.logger.interval": 1})
    config.merge_from_dict({"learner": run_example(get_section("extending", "Add a loss"))["learner"]})
    config.merge_from_dict({"learner": run_example(PAGES["augmentation"])["learner"]})
    config.merge_from_dict({"model": run_example(get_section("extending", "Add a backbone"))["model"]})
    config.merge_from_dict({"model": run_example(get_section("inference", "Sliding-window"))["model"]})
    dalab.train(config, tmp_path)
    first_record = json.loads((tmp_path / "history.jsonl").read_text().splitlines()[0])
    assert first_record["train/source.loss_penalty"] > 0
    assert "backbone.projection.weight" in load_file(tmp_path / "model.safetensors")
    assert '"slide"' in (tmp_path / "run.json").read_text()
