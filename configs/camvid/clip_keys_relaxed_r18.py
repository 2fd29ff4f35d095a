# The keyframes alone, with boundary relaxation.
_base_ = "clip_keys_r18.py"
model = dict(decode_head=dict(loss_decode=dict(type="BoundaryRelaxationLoss")))
