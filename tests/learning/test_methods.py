import pytest
import torch
from torch.testing import assert_close

from dalab.engine.acceleration import accelerate_learner
from dalab.engine.loop import seed_step
from dalab.learning import ClassMix
from dalab.models.acceleration.config import AccelerationConfig
from tests.utils.learners import build_learner, build_loader_data
from tests.utils.learning_parts import ATTENTION_NECK, AUXILIARY_HEAD, EDGE_HEAD

pytestmark = pytest.mark.slow


METHODS = ["source_only", "mean_teacher", "classmix", "dacs", "daformer", "mic", "cutmix", "fda", "vfm_uda"]


WITHOUT_RESTYLE = {"stages.adapt.learner.objectives.source.views.style": None}


STAGES = [
    ("best", None, {"learner.freeze_from": 1}),
    ("unimatch_v2", None, {}),
    ("seanet", None, ATTENTION_NECK),
    ("adaptsegnet", None, AUXILIARY_HEAD),
    ("advent", None, AUXILIARY_HEAD),
    ("sac", "source", {}),
    ("sac", "adapt", {}),
    ("segan", "style", {}),
    ("segan", "adapt", AUXILIARY_HEAD | WITHOUT_RESTYLE),
    ("semantic_edge", "adapt", EDGE_HEAD),
    ("semantic_edge", "self_training", EDGE_HEAD),
]


@pytest.mark.parametrize(
    ("method", "student"),
    [
        *((method, "tiny") for method in METHODS),
        *(("dacs", student) for student in ("r18", "segformer_b0", "bisenetv2", "stdc1", "ddrnet23s")),
    ],
)
def test_step_has_no_host_synchronisation(method, student):
    """Meta tensors have no values, so any `.item()`, data-dependent shape or stray CPU tensor raises."""
    learner, wrapper = build_learner(method, student, "meta")
    accelerate_learner(learner, AccelerationConfig())
    logs = learner.train_step(build_loader_data(), wrapper)
    assert logs
    assert all(value.is_meta for value in logs.values())


@pytest.mark.parametrize("method", METHODS)
def test_method_reduces_loss_in_mixed_precision(method, device):
    learner, wrapper = build_learner(method, device=device, precision="auto")
    accelerate_learner(learner, AccelerationConfig())
    data = build_loader_data()
    losses = [learner.train_step(data, wrapper)["source.decode.loss_ce"].item() for _ in range(30)]
    assert losses[-1] < 0.5 * losses[0]


@pytest.mark.parametrize(("method", "stage", "options"), STAGES)
def test_stage_has_no_host_synchronisation(method, stage, options):
    learner, wrapper = build_learner(method, device="meta", options=options, stage=stage)
    accelerate_learner(learner, AccelerationConfig())
    logs = learner.train_step(build_loader_data(), wrapper)
    assert logs
    assert all(value.is_meta for value in logs.values())


@pytest.mark.parametrize(("method", "stage", "options"), STAGES)
def test_stage_stays_finite_in_mixed_precision_and_on_padding(method, stage, options, device):
    learner, wrapper = build_learner(method, device=device, precision="auto", options=options, stage=stage)
    accelerate_learner(learner, AccelerationConfig())
    data = build_loader_data()
    for step in range(5):
        if step == 3:
            for fields in data.values():
                fields["weight"].zero_()
        assert all(value.isfinite() for value in learner.train_step(data, wrapper).values())
    assert all(value.isfinite().all() for value in learner.state_dict().values())
    if device.type != "cpu":
        assert learner.gradient_runner.graph is not None


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("precision", "accumulation_count"), [("float32", 1), ("float32", 2), ("bfloat16", 1), ("float16", 1)]
)
@pytest.mark.parametrize("method", ["mic", "mean_teacher"])
def test_cuda_graph_matches_eager_training(method, precision, accumulation_count, monkeypatch):
    # Ten steps amplify the rounding errors of non-deterministic kernels and of TF32.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    histories = []
    for cuda_graph in ("auto", False):
        torch.manual_seed(0)
        options = {"learner.objectives.consistency.ramp_steps": 10} if method == "mean_teacher" else {}
        learner, wrapper = build_learner(
            method, "tiny", "cuda", precision, options, accumulative_counts=accumulation_count
        )
        accelerate_learner(learner, AccelerationConfig(cuda_graph=cuda_graph))
        history = []
        for step in range(10):
            seed_step(0, 0, step)
            logs = learner.train_step(build_loader_data((step, step + 20)), wrapper)
            history.append(torch.stack(list(logs.values())))
        histories.append(torch.stack(history))
        if cuda_graph:
            assert learner.gradient_runner.graph is not None
    assert_close(
        *histories,
        rtol=5e-3 if precision == "float32" else 5e-2,
        atol=1e-4 if precision == "float32" else 2e-3,
    )


@pytest.mark.cuda
@pytest.mark.parametrize(
    "student", ["r18", "segformer_b0", "bisenetv2", "ddrnet23s", "deeplabv2_r101", "stdc1"]
)
def test_cuda_graph_captures_shipped_student(student):
    learner, wrapper = build_learner("dacs", student, "cuda", "auto")
    accelerate_learner(learner, AccelerationConfig())
    for _ in range(5):
        logs = learner.train_step(build_loader_data(), wrapper)
    assert all(value.isfinite() for value in logs.values())
    assert learner.gradient_runner.graph is not None


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("get_class_limit", "reason"),
    [(lambda label: torch.randint(9, ()).item(), "random"), (lambda label: label.max().item(), "waits")],
)
def test_host_dependent_step_falls_back_to_eager(monkeypatch, get_class_limit, reason):
    monkeypatch.setattr(
        ClassMix, "compute_mask", lambda self, donor, batch: donor.label < get_class_limit(donor.label)
    )
    learner, wrapper = build_learner(device="cuda")
    accelerate_learner(learner, AccelerationConfig())
    for _ in range(5):
        learner.train_step(build_loader_data(), wrapper)
    assert reason in learner.gradient_runner.fallback_reason
    assert learner.gradient_runner.graph is None
