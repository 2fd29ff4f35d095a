# `few_classmix_r18.py` with DepthMix, on depth estimated from the labels.
_base_ = "few_classmix_r18.py"
learner = dict(objectives=dict(mix=dict(views=dict(mix=dict(type="DepthMix", from_labels=True)))))
