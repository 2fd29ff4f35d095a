# Supervised training on the labelled stream. Every other method adds to it.
learner = dict(objectives=dict(source=dict(type="Supervised", stream="source")))
