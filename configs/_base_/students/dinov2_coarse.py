# A frozen DINOv2-small on a coarse token grid, without its last block, and the head of `dalab fit`.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(
        type="FoundationEncoder",
        architecture="vit_small_patch14_dinov2",
        pretrained="facebook/dinov2-small",
        blocks=(2, 5, 8, 10),
        join=True,
        cell=20,
    ),
    decode_head=dict(type="DetailPyramidHead", in_channels=1536, spread=5),
)
