# The whole clip, labelled from its keyframes by `dalab propagate ... --out work_dirs/clip`.
_base_ = "clip_keys_r18.py"
streams = dict(
    source=dict(dataset=dict(_delete_=True, images="work_dirs/clip/images", labels="work_dirs/clip/labels"))
)
