"""Small segmentor configs and MMSegmentation data samples."""

from mmengine.config import Config
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample

from dalab.runs.config import get_shipped_config_directory
from tests.utils.configs import strip_downloads


def load_model_config(name, **options):
    """Return a shipped student's `model` with random weights. In option names, `__` stands for a dot."""
    config = Config.fromfile(get_shipped_config_directory() / f"_base_/students/{name}.py")
    config.merge_from_dict({f"model.{key.replace('__', '.')}": value for key, value in options.items()})
    return strip_downloads(config.model)


def build_data_samples(labels):
    """Wrap (B, H, W) labels for a head's `loss` method."""
    return [SegDataSample(gt_sem_seg=PixelData(data=label[None].long())) for label in labels]


def sum_losses(results):
    """Sum the entries that MMEngine treats as losses."""
    return sum(value for name, value in results.items() if "loss" in name)
