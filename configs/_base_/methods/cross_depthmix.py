# Cross-domain DepthMix (Hoyer et al. 2023): DACS with a mask that pastes the pixels closer to the camera.
# Depth is estimated from the labels. With depth maps in both streams, set `from_labels=False`.
_base_ = "dacs.py"
_depth_mix = dict(_delete_=True, type="DepthMix", donor="source", from_labels=True, flip_margin=True)
learner = dict(objectives=dict(mix=dict(views=dict(mix=_depth_mix))))
