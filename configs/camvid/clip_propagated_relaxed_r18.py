# Propagated labels, with boundary relaxation.
_base_ = "clip_propagated_r18.py"
model = dict(decode_head=dict(loss_decode=dict(type="BoundaryRelaxationLoss")))
