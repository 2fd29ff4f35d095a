# FCN-8s. Its fully connected layers are randomly initialised.
_base_ = "_imagenet_input.py"
model = dict(backbone=dict(type="VGG16", pretrained="timm/vgg16.tv_in1k"), decode_head=dict(type="FCN8sHead"))
