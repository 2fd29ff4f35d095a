# Zhu et al.'s parts on DeepLabV3+, not tuned. First run, in the Cityscapes directory:
#     dalab propagate leftImg8bit_sequence/train gtFine/train --classes cityscapes --joint --reach 3 --dense
# with `--out` at work_dirs/propagated.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/students/deeplabv3plus_r50.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_40k.py",
]
classes = "cityscapes"
# Pole, light, sign, person, rider, motorcycle and bicycle have no label relaxation, as in the authors' code.
relaxation = dict(type="BoundaryRelaxationLoss", strict_classes=[5, 6, 7, 11, 12, 17, 18], until_step=23_000)
model = dict(decode_head=dict(loss_decode=relaxation))
streams = dict(
    source=dict(
        dataset=dict(images="work_dirs/propagated/images", labels="work_dirs/propagated/labels"),
        sampler=dict(type="ClassUniformSampling"),
        crop_size=(800, 800),
        zoom=(0.5, 2.0),
        batch_size=4,
    )
)
domains = dict(cityscapes=dict(name="cityscapes", split="val"))
