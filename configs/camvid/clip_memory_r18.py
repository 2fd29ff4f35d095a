# `clip` with memory attention (TMANet).
_base_ = "clip_keys_r18.py"
model = dict(neck=dict(type="MemoryAttentionNeck", in_channels=512, frames=2))
streams = dict(source=dict(type="ClipStream", frames=2, context=dict(name="camvid", split="val")))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(neck=dict(lr_mult=10.0))))
