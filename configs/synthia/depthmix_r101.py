# SYNTHIA to Cityscapes: `dacs_r101.py` with DepthMix on both datasets' depth maps.
# Each target crop takes the most alike of ten source crops, which a stream of their own supplies.
_base_ = "dacs_r101.py"
streams = dict(
    donors=dict(
        dataset=dict(name="synthia", scale=(1280, 760), depth=True), crop_size=(512, 512), batch_size=10
    ),
    target=dict(dataset=dict(depth=True)),
)
_depth_mix = dict(type="DepthMix", donor="donors", flip_margin=True, match_geometry=True)
learner = dict(objectives=dict(mix=dict(views=dict(mix=_depth_mix))))
