# `clip` with a ConvLSTM whose past frames are randomly replaced (Noisy-LSTM).
_base_ = "clip_keys_r18.py"
model = dict(neck=dict(type="RecurrentNeck", in_channels=512, frames=3))
streams = dict(source=dict(type="ClipStream", frames=3, context=dict(name="camvid", split="val")))
learner = dict(objectives=dict(source=dict(views=dict(noise=dict(type="ReplaceFrames")))))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(neck=dict(lr_mult=10.0))))
