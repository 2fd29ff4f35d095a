# Cityscapes with 1/8 of its labels: `few_classmix_r101.py` with DepthMix on the dataset's disparity.
_base_ = "few_classmix_r101.py"
streams = dict(target=dict(dataset=dict(depth=True)))
learner = dict(
    objectives=dict(mix=dict(views=dict(mix=dict(_delete_=True, type="DepthMix", donor="target"))))
)
