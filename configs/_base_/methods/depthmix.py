# DepthMix (Hoyer et al. 2021): ClassMix with a mask that pastes the pixels closer to the camera. Depth is
# estimated from the pseudo-labels. With depth maps in the stream, set `from_labels=False`.
_base_ = "classmix.py"
_depth_mix = dict(_delete_=True, type="DepthMix", donor="target", from_labels=True)
learner = dict(objectives=dict(mix=dict(views=dict(mix=_depth_mix))))
