# SYNTHIA to Cityscapes: DACS with its published settings.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/synthia_to_cityscapes.py",
    "../_base_/students/deeplabv2_r101.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/sgd_250k.py",
]
streams = dict(source=dict(max_class_share=1.0), target=dict(margins=(0, 0)))
learner = dict(objectives=dict(mix=dict(views=dict(jitter=dict(strength=0.25)))))
