# SYNTHIA to Cityscapes: SAC with its published settings. Batch sizes are summed over its four GPUs.
# The authors stop both stages manually, so the step counts are dalab's choice.
_base_ = "../gta5/sac_r101.py"
streams = dict(source=dict(dataset=dict(name="synthia", scale=(1280, 760)), crop_size=(760, 1280)))
