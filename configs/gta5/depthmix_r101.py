# GTA5 to Cityscapes: `dacs_r101.py` with DepthMix. GTA5 has no depth maps, so depth is estimated from the
# labels. The donor of each target crop is the most similar of ten source crops from the `donors` stream.
_base_ = "dacs_r101.py"
streams = dict(donors=dict(dataset=dict(name="gta5", scale=(1280, 720)), crop_size=(512, 512), batch_size=10))
_depth_mix = dict(type="DepthMix", donor="donors", from_labels=True, flip_margin=True, match_geometry=True)
learner = dict(objectives=dict(mix=dict(views=dict(mix=_depth_mix))))
