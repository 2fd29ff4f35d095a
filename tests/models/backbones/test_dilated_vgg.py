"""The dilated VGG-16 backbone."""

import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch.testing import assert_close

from dalab.models import DilatedVGG16


@pytest.mark.slow
def test_dilated_vgg_loads_torchvision_weights(tmp_path):
    reference = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    weights = {f"features.{key}": tensor for key, tensor in reference.state_dict().items()}
    weights["head.bias"] = torch.ones(1)
    save_file(weights, tmp_path / "vgg.safetensors")
    vgg = DilatedVGG16(str(tmp_path / "vgg.safetensors"))
    image = torch.randn(1, 3, 32, 32)
    vgg.init_weights()
    assert_close(vgg.features[:23](image), reference[:23](image))
    assert vgg(image)[0].shape == (1, 1024, 4, 4)
