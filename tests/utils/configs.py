"""Small configs that train in seconds."""

import copy

from mmengine.config import Config

from dalab.runs.config import get_shipped_config_directory, load_config, load_student_config


def build_tiny_config(synthetic_dataset, steps=4, **options):
    """Return the demo's DACS config on the `synthetic_dataset` fixture."""
    directories = {
        "streams.source.dataset": "source",
        "streams.target.dataset": "target",
        "domains.dusk": "val",
    }
    return load_config(
        "demo/dacs.py",
        {
            **{
                f"{key}.{kind}": str(synthetic_dataset / name / kind)
                for key, name in directories.items()
                for kind in ("images", "labels")
            },
            **{f"streams.{name}.crop_size": (64, 64) for name in ("source", "target")},
            "domains.simulated": None,
            "train_cfg.max_iters": steps,
            "num_workers": 0,
            "env_cfg.cudnn_benchmark": False,
            "visualizer.vis_backends": [],
            **options,
        },
    )


_VIT = dict(
    type="FoundationEncoder",
    architecture="vit_base_patch14_dinov2",
    cell=8,
    join=True,
    options=dict(embed_dim=8, depth=2, num_heads=2, img_size=28),
)
_TOKEN_HEAD = dict(_delete_=True, type="DetailPyramidHead", in_channels=8, width=16)
# One method of each family, with the overrides that it needs on `synthetic_dataset`.
METHOD_FAMILIES = dict(
    source_only={"streams.target": None},
    mean_teacher={},
    mic={},
    best={"learner.freeze_from": 3},
    depthmix={"learner.objectives.mix.views.mix.from_labels": True},
    advent={"learner.objectives.target.regularizers": dict(auxiliary=None, main=dict(channels=4))},
    sac={"streams.target.dataset.subset": 3},
    temporal_consistency={"streams.target.type": "PairStream"},
    unimatch_v2={"model.backbone": dict(_VIT, _delete_=True, tune="full"), "model.decode_head": _TOKEN_HEAD},
    fit={"model.backbone": dict(_VIT, _delete_=True), "model.decode_head": _TOKEN_HEAD},
)


def build_family_config(synthetic_dataset, family, steps, **options):
    """Return the tiny config with the learner and stages of `family`, a key of `METHOD_FAMILIES`."""
    batch_sizes = {f"streams.{name}.batch_size": 2 for name in ("source", "target")}
    config = build_tiny_config(synthetic_dataset, steps, **batch_sizes)
    method_path = "_base_/fit.py" if family == "fit" else f"_base_/methods/{family}.py"
    method = Config.fromfile(get_shipped_config_directory() / method_path)
    config.learner = method.learner
    config.stages = method.get("stages")
    if family == "fit":
        config.streams.source.type = "EncodedStream"
        config.streams.target.type = "EncodedStream"
        config.learner.objectives.joint.stream = "source"
        config.learner.objectives.joint.views.join = dict(type="Join", stream="target", class_mix=True)
    if family == "temporal_consistency":
        config.streams.target.dataset.images = str(synthetic_dataset / "clip")
    if family == "mic":
        config.learner.objectives.source.regularizers = None
    return load_config(config, {**METHOD_FAMILIES[family], "default_hooks.pictures": None, **options})


def strip_downloads(model):
    """Return a copy of a model config without pretrained weights."""
    if isinstance(model, list):
        return [strip_downloads(part) for part in model]
    if not isinstance(model, dict):
        return model
    stripped = {
        key: strip_downloads(value) for key, value in model.items() if key not in ("init_cfg", "pretrained")
    }
    if stripped.get("type") == "TIMMBackbone":
        stripped["pretrained"] = False
    return stripped


# In millions, with 19 classes. ShelfNet's count is that of the published architecture; the paper reports
# 23.5. LiteSeg's count excludes the ImageNet classifier.
PARAMETER_COUNTS = dict(
    enet=0.37,
    espnet=0.364,
    linknet_r18=11.5,
    swiftnet_r18=11.8,
    shelfnet_r18=14.6,
    sfnet_r18=12.87,
    liteseg_mobilenetv2=4.38 - 1.28,
    fcn8s_vgg16=134,
    segnet_vgg16=29.5,
    parsenet_vgg16=None,
    sanet_r50=None,
    gscnn_r50=None,
)


def build_small_student(name):
    """Return a shipped student's config without pretrained weights, on a narrow encoder of equal strides."""
    model = strip_downloads(load_student_config(name).model)
    backbone = model["backbone"]
    head = model["decode_head"]
    if "vgg16" in name:
        backbone["channels"] = 4
        head_options = dict(
            fcn8s=dict(in_channels=(16, 32, 32), channels=32),
            segnet=dict(channels=4),
            parsenet=dict(in_channels=64),
        )
        head.update(head_options[name.partition("_")[0]])
    elif name.endswith(("r18", "r50")):
        encoder = backbone.get("encoder", backbone)
        encoder.update(model_name="test_resnet")
        stage_channels = [32, 48, 192, 96]
        if "gscnn" in name:
            in_channels = [3, 32, *stage_channels]
        else:
            input_count = len(head["in_channels"])
            in_channels = stage_channels[-input_count:]
        head.update(in_channels=in_channels, channels=16)
    return model


_SMALL_SIZES = dict(
    max_iters=2,
    batch_size=2,
    crop_size=(64, 64),
    stride=(64, 64),
    scale=(160, 80),
    margins=(1, 4),
    subset=2,
    patch=4,  # a fully masked crop is a zero input, on which an untrained MiT's gradients overflow
)
_SMALL_IN_CHANNELS = {
    768: 8,
    1024: 32,
    2048: 64,
    (256, 512, 1024, 2048): [8, 16, 32, 64],
    (64, 128, 320, 512): [32, 64, 160, 256],
}


def shrink_config(config):
    """Reduce the network, image, schedule and rare-class sizes of `config` in place. Nothing else changes."""
    for value in config.values():
        if isinstance(value, dict):
            shrink_config(value)
    config.update({key: size for key, size in _SMALL_SIZES.items() if key in config})
    in_channels = config.get("in_channels")
    if isinstance(in_channels, list):
        in_channels = tuple(in_channels)
    if in_channels in _SMALL_IN_CHANNELS:
        config["in_channels"] = copy.copy(_SMALL_IN_CHANNELS[in_channels])
    options_by_type = {
        "MiT": dict(variant="b0", pretrained=None),
        "DilatedVGG16": dict(channels=2, pretrained=None),
        "FoundationEncoder": dict(options=dict(embed_dim=8, num_heads=2, img_size=28), pretrained=None),
        "TokenDPTHead": dict(embed_dims=8, channels=8, post_process_channels=[4] * 4),
        "HRDAHead": dict(detail_size=(32, 32)),
        "DAFormerHead": dict(channels=16, embed_channels=16),
        "RareClassSampling": dict(min_pixels=30, min_crop_pixels=15),
        "Adversarial": dict(channels=4),
        "StyleTransfer": dict(channels=4),
    }
    config.update(options_by_type.get(config.get("type"), {}))
    if config.get("depth") == 101:
        config.update(depth=18, base_channels=8)
