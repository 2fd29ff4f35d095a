# The street scenes that `dalab demo` generates, in its default output directory.
classes = ["road", "sidewalk", "building", "pole", "vegetation", "sky", "person", "car"]
_data_root = "work_dirs/demo/data/"
streams = dict(
    source=dict(
        dataset=dict(images=_data_root + "source/images", labels=_data_root + "source/labels"),
        crop_size=(128, 128),
        batch_size=4,
    ),
    target=dict(
        dataset=dict(images=_data_root + "target/images", labelled=False), crop_size=(128, 128), batch_size=4
    ),
)
domains = dict(
    dusk=dict(images=_data_root + "dusk/images", labels=_data_root + "dusk/labels"),
    simulated=dict(images=_data_root + "simulated/images", labels=_data_root + "simulated/labels"),
)
