# SYNTHIA to Cityscapes: VFM-UDA with its published settings. Batch sizes are summed over all GPUs.
_base_ = "../gta5/vfm_uda_vitb.py"
streams = dict(source=dict(dataset=dict(name="synthia", scale=(2560, 1520))))
