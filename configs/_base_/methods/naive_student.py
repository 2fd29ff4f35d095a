# One round of Naive-Student (Chen et al. 2020): half of each batch has offline pseudo-labels. In a separate
# pass, the frames of one clip would have batch statistics unlike those used at test time.
_base_ = "source_only.py"
learner = dict(objectives=dict(source=dict(views=dict(pseudo=dict(type="HalfFrom", donor="pseudo")))))
