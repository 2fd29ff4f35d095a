# One uncropped frame of each domain in a step, as in the methods before DACS.
_base_ = "synthia_to_cityscapes.py"
streams = dict(
    source=dict(crop_size=(760, 1280), batch_size=1, max_class_share=1.0),
    target=dict(crop_size=(512, 1024), batch_size=1, margins=(0, 0)),
)
