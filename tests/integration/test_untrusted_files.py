"""Untrusted files run no code, write nothing outside their directory, and fail with an InputError."""

import collections
import copy
import http.server
import io
import json
import os
import pickle
import random
import shutil
import threading
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from mmseg.registry import MODELS
from safetensors.torch import save as serialize_tensors
from torch.testing import assert_close

import dalab
from dalab import InputError
from dalab.evaluation.road import read_road_homography
from dalab.inference.loading import StoredModel
from dalab.io import torch_files
from dalab.io.class_loading import load_classes
from dalab.io.frame_lists import read_frame_list
from dalab.io.images import read_image
from dalab.io.label_discovery import open_label_source
from dalab.io.label_set import LabelSet
from dalab.io.output_directory import read_output_classes
from dalab.io.weights import guard_pretrained, read_weights
from dalab.runs.run_directory import RunDirectory
from dalab.runs.usage import ResourceUsage
from tests.utils.configs import build_tiny_config
from tests.utils.datasets import KITTI_CALIBRATION, save_image
from tests.utils.stored_runs import copy_run_with_change

pytestmark = pytest.mark.slow


class FileCreator:
    """Unpickling an instance creates the file `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("is_zipped", [True, False])
def test_mmseg_checkpoint_loads_without_running_its_code(
    is_zipped, trained_run_directory, synthetic_dataset, tmp_path
):
    weights = collections.OrderedDict(read_weights(trained_run_directory / "model.safetensors"))
    history = dict(loss=HistoryBuffer([1.0], [1]), best=np.float32(3), seen={1, 2})
    extra_keys = dict(
        meta=dict(cfg=ConfigDict(a=[1]), payload=FileCreator(tmp_path / "ran")), message_hub=history
    )
    torch.save(
        dict(state_dict=weights, **extra_keys),
        tmp_path / "iter.pth",
        _use_new_zipfile_serialization=is_zipped,
    )
    assert_close(read_weights(tmp_path / "iter.pth"), dict(weights))
    assert dalab.test(build_tiny_config(synthetic_dataset), tmp_path / "iter.pth").to_json()["mIoU"] > 18
    assert not (tmp_path / "ran").exists()


def test_torchscript_and_plain_pickles_are_refused(tmp_path):
    torch.jit.script(torch.nn.Linear(1, 1)).save(tmp_path / "script.pt")
    (tmp_path / "bare.pth").write_bytes(pickle.dumps(FileCreator(tmp_path / "ran")))
    for name in ("script.pt", "bare.pth"):
        with pytest.raises(InputError, match=name):
            read_weights(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_pickle_cannot_set_attributes_of_allowed_functions():
    """torch's old format would write a patch file for a function with the right attributes."""
    sets_attribute = b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n}X\x0c\x00\x00\x00dump_patches\x88sb."
    with pytest.raises(AttributeError):
        torch_files._Unpickler(io.BytesIO(sets_attribute)).load()


def test_pretrained_weights_are_checked_whatever_the_init_type(tmp_path):
    torch.save(dict(payload=FileCreator(tmp_path / "ran")), tmp_path / "w.pth")
    sizes = dict(embed_dims=8, depths=(1,), num_heads=(1,), strides=(4,), out_indices=(0,))
    backbone = MODELS.build(
        dict(type="SwinTransformer", **sizes, init_cfg=dict(checkpoint=str(tmp_path / "w.pth")))
    )
    with pytest.raises(InputError, match="do not fit"):
        guard_pretrained(backbone)
    assert not (tmp_path / "ran").exists()


def test_resuming_refuses_to_write_through_symlinks(
    trained_run_directory, label_set, synthetic_dataset, tmp_path
):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    run = shutil.copytree(trained_run_directory, tmp_path / "run")
    labels = shutil.copytree(label_set, tmp_path / "label_set")
    manifest = LabelSet(labels).read_manifest()
    LabelSet(labels).write_manifest({**manifest, "complete": False})
    for link in (run / "history.jsonl", labels / "frames.jsonl"):
        link.unlink()
        link.symlink_to(outside)
    with pytest.raises(InputError, match="is a link"):
        dalab.train(build_tiny_config(synthetic_dataset, 121), run, resume=True)
    with pytest.raises(InputError, match="is a link"):
        dalab.pseudo_label(trained_run_directory, synthetic_dataset / "clip", labels)
    assert outside.read_text() == "mine"


def copy_run_with_config_change(run_directory, destination, apply_change):
    return copy_run_with_change(run_directory, destination, lambda stored: apply_change(stored["config"]))


@pytest.mark.parametrize(
    ("apply_change", "message"),
    [
        (
            lambda stored: stored["config"]["model"]["backbone"].update(type="builtins.print"),
            "no registered type",
        ),
        (lambda stored: stored["config"]["model"].update(_scope_="this"), "no registered type"),
        (lambda stored: stored.update(format=2), "Upgrade dalab"),
        (lambda stored: stored.pop("classes"), "damaged"),
    ],
)
def test_run_description_is_validated_before_the_model_is_built(
    trained_run_directory, synthetic_dataset, tmp_path, apply_change, message
):
    run_directory = copy_run_with_change(trained_run_directory, tmp_path / "run", apply_change)
    with pytest.raises(InputError, match=message):
        dalab.predict(run_directory, synthetic_dataset / "val/images", tmp_path / "output")


@pytest.mark.parametrize(
    "neck",
    [
        dict(type="payload"),
        dict(type="payload.run"),
        dict(type="mmengine.load", file="payload.pkl"),
        dict(type="CrossEntropyLoss", class_weight="payload.pkl"),
        dict(type="FPN", _scope_="payload"),
    ],
)
def test_stored_model_config_cannot_name_a_module_or_pickle(
    neck, trained_run_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("payload.py").write_text("open('ran', 'w')")
    Path("payload.pkl").write_bytes(pickle.dumps(FileCreator(tmp_path / "ran")))
    with pytest.raises(InputError, match=r"model\.neck"):
        dalab.load(
            copy_run_with_config_change(
                trained_run_directory, tmp_path / "run", lambda config: config["model"].update(neck=neck)
            )
        )
    assert not Path("ran").exists()


def test_resumed_config_drops_imports_hooks_and_log_services(trained_run_directory, tmp_path):
    extra_keys = dict(
        custom_hooks=[dict(type="ProfilerHook")], visualizer=dict(vis_backends=[dict(type="WandbVisBackend")])
    )
    stored_config = RunDirectory(
        copy_run_with_config_change(
            trained_run_directory, tmp_path / "a", lambda config: config.update(extra_keys)
        )
    ).read(to_train=True)[0]
    assert (
        not {"custom_imports", "custom_hooks"} & stored_config.keys()
        and not stored_config["visualizer"]["vis_backends"]
    )
    loss = dict(type="CrossEntropyLoss", class_weight="w.pkl")
    weighted_run = copy_run_with_config_change(
        trained_run_directory,
        tmp_path / "b",
        lambda config: config["model"]["decode_head"].update(loss_decode=loss),
    )
    assert dalab.load(weighted_run)  # prediction builds no losses
    with pytest.raises(InputError, match="could run code"):
        RunDirectory(weighted_run).read(to_train=True)


@pytest.fixture(scope="module")
def label_set(trained_run_directory, synthetic_dataset, tmp_path_factory):
    return dalab.pseudo_label(
        trained_run_directory, synthetic_dataset / "clip", tmp_path_factory.mktemp("set"), overlay=False
    ).folder


def test_input_past_a_limit_or_of_a_later_format_is_refused(trained_run_directory, label_set, tmp_path):
    with pytest.raises(InputError, match="along a side"):
        read_image(save_image(tmp_path / "wide.png", np.zeros((1, 40000), np.uint8)))
    with pytest.raises(InputError, match="2 to 254 classes"):
        load_classes([f"c{index}" for index in range(255)])
    for origin, name, read in (
        (trained_run_directory, "run.json", dalab.load),
        (label_set, "manifest.json", load_classes),
    ):
        directory = Path(shutil.copytree(origin, tmp_path / name))
        text = (directory / name).read_text()
        for content, message in (
            (text.replace('"format": 1', '"format": 2'), "Upgrade"),
            (text + " " * 2**24, "MB allowed"),
        ):
            (directory / name).write_text(content)
            with pytest.raises(InputError, match=message):
                read(directory)


def test_frame_names_cannot_escape_the_directory(tmp_path):
    for name in ("../x", "/x", "a/../../x"):
        with pytest.raises(InputError, match="outside the set"):
            LabelSet(tmp_path).get_file_paths(name)
        coco = dict(
            COCO_DOCUMENT, images=[dict(COCO_DOCUMENT["images"][0], file_name=f"{tmp_path}/{name}.jpg")]
        )
        (tmp_path / "coco.json").write_text(json.dumps(coco))
        with suppress(InputError):
            open_label_source(tmp_path / "coco.json")
        assert not [*tmp_path.parent.glob("x.png"), *tmp_path.rglob("*.png")]


def test_truncated_download_is_not_cached(tmp_path, monkeypatch):
    body = serialize_tensors({"w": torch.ones(99)})
    lengths = [50, None]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: lengths.pop(0)])

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/m.safetensors?download=true"
        with pytest.raises(InputError, match="incomplete"):
            read_weights(url)
        assert read_weights(url)["w"].sum() == 99
        server.shutdown()


UNEXPECTED_VALUES = [
    None,
    True,
    -1,
    0,
    1.5,
    10**30,
    float("nan"),
    "",
    "x",
    "../x",
    [],
    [[]],
    [1, "a"],
    {},
    {"a": None},
]
COCO_DOCUMENT = dict(
    categories=[dict(id=1, name="road")],
    images=[dict(id=1, file_name="a.jpg", width=6, height=4)],
    annotations=[
        dict(image_id=1, category_id=1, segmentation=shape)
        for shape in (
            [[0, 0, 5, 0, 5, 3]],
            dict(size=[4, 6], counts=[9, 6, 9]),
            dict(size=[4, 6], counts="969"),
        )
    ],
)


def mutate_bytes(content, generator):
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        offset = generator.randrange(len(content) + 1)
        content[offset : offset + generator.choice([0, 1, 4, 9999])] = generator.choice(
            [b"", generator.randbytes(1), *(bytes([c]) for c in b'\n,:;#-"9 '), b"9" * 5000]
        )
    return bytes(content)


def mutate_json(content, generator):
    """Replace one random value with an unexpected one, or delete it."""
    parent = root = [json.loads(content)]
    key = 0
    while parent[key] and isinstance(parent[key], dict | list) and generator.random() < 0.85:
        parent = parent[key]
        key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    parent[key] = copy.deepcopy(generator.choice(UNEXPECTED_VALUES))
    if parent is not root and generator.random() < 0.2:
        del parent[key]
    return json.dumps(root[0]).encode()


def read_label_set(path):
    read_output_classes(path.parent / "labels")
    LabelSet(path.parent).find_missing_file()


PARSERS = {
    "classes.csv": (b"id,name,r,g,b\n0,road,1,2,3\n1,car,4,5,6\n255,void,0,0,0\n", load_classes),
    "classes.txt": (b"road #ff0000\ncar #00ff00\n", load_classes),
    "split.txt": (b"a/b.png\nc,labels/c.png\n", lambda path: read_frame_list(path, ["a/b", "c"])),
    "export/labelmap.txt": (
        b"# label\nbackground:0,0,0::\nroad:1,2,3::\n",
        lambda path: load_classes(path.parent),
    ),
    "coco.json": (json.dumps(COCO_DOCUMENT).encode(), load_classes),
    "labels.zip": (None, lambda path: open_label_source(path).get_classes()),
    "calib/a.txt": (KITTI_CALIBRATION.encode(), read_road_homography),
    "run.json": (None, lambda path: StoredModel(path.parent)),
    "usage.json": (None, ResourceUsage.read),
    "history.jsonl": (
        b'{"step": 1, "loss": 2.0}',
        lambda path: [line["step"] + 1 for line in RunDirectory(path.parent).read_history()],
    ),
    "manifest.json": (None, read_label_set),
    "frames.jsonl": (
        b'{"clip": 0, "name": "0", "index": 0, "seconds": null, "labelled": true}',
        read_label_set,
    ),
    "weights.pth": (None, read_weights),
}


@pytest.mark.parametrize("name", PARSERS)
def test_fuzzed_file_gives_a_result_or_an_input_error(name, trained_run_directory, label_set, tmp_path):
    content, parse = PARSERS[name]
    generator = random.Random(0)
    path = tmp_path / name
    error_count = 0
    (tmp_path / "calib").mkdir()
    save_image(tmp_path / "export/SegmentationClass/a.png", np.zeros((4, 6), np.uint8))
    for file in (
        trained_run_directory / "run.json",
        trained_run_directory / "usage.json",
        label_set / "manifest.json",
        label_set / "frames.jsonl",
    ):
        shutil.copy(file, tmp_path)
    torch.save({"w": torch.ones(2)}, tmp_path / "weights.pth", _use_new_zipfile_serialization=False)
    shutil.make_archive(tmp_path / "labels", "zip", tmp_path / "export")
    content = content or path.read_bytes()
    path.write_bytes(content)
    parse(path)
    for _ in range(int(os.environ.get("DALAB_FUZZ", 150))):
        mutate = mutate_json if ".json" in name and generator.random() < 0.8 else mutate_bytes
        path.write_bytes(mutate(content, generator))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                parse(path)
            except InputError:
                error_count += 1
    assert error_count or name == "history.jsonl"  # which skips what it cannot read
