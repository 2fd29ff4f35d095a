from mmseg.registry import MODELS

from tests.utils.learners import build_learner, build_loader_data, build_step


def test_masked_patches_standardise_to_zero():
    learner, _ = build_learner("mic")
    step = build_step(learner, build_loader_data())
    masked = MODELS.build(dict(type="PatchMask", ratio=1.0))(step.batches["target"], step)
    assert step.student.normalize_image(masked.image).abs().max() < 1e-6
