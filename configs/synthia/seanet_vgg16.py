# SYNTHIA to Cityscapes: SEANet with its published settings. Six epochs of the source dataset.
_base_ = "../gta5/seanet_vgg16.py"
streams = dict(source=dict(dataset=dict(name="synthia", scale=(1024, 608))))
learner = dict(labeler=dict(threshold=0.3))
train_cfg = dict(max_iters=56_400)
