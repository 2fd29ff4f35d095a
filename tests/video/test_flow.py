import numpy as np
import pytest
import torch
from torchvision.models.optical_flow import raft_small

from dalab import InputError
from dalab.ops.warping import warp_maps
from dalab.video.flow import compute_dis_flow, compute_flow_inconsistency, load_flow_estimator, warp_by_flow
from tests.utils.clips import render_drive


def test_flow_points_to_second_image_and_both_warps_agree():
    image = render_drive(size=(200, 120))[0][0]
    first = image[10:106, 10:170].copy()
    second = image[12:108, 7:167].copy()
    flow = compute_dis_flow(first, second)
    assert np.median(flow, (0, 1)) == pytest.approx([3, -2], abs=0.2)
    inconsistency = compute_flow_inconsistency(flow, compute_dis_flow(second, first))
    assert (
        np.median(inconsistency) < 0.5 and np.median(inconsistency[:, -2:]) > 10
    )  # those columns leave the frame
    planes = [torch.tensor(array).float().permute(2, 0, 1)[None] for array in (second, flow)]
    assert np.abs(warp_maps(*planes)[0].permute(1, 2, 0).numpy() - warp_by_flow(second, flow)).mean() < 0.5


@pytest.mark.slow
def test_raft_runs_from_a_weights_file_at_any_size(tmp_path):
    network = raft_small().eval()
    torch.save(network.state_dict(), tmp_path / "raft.pth")
    flow = load_flow_estimator("raft-small", tmp_path / "raft.pth", torch.device("cpu"))
    first, second = render_drive(frame_count=2, size=(136, 128))[0]
    with torch.no_grad():
        expected = network(*(torch.tensor(x).permute(2, 0, 1)[None] / 127.5 - 1 for x in (first, second)))[-1]
    assert flow(first, second) == pytest.approx(expected[0].permute(1, 2, 0).numpy(), abs=1e-2)
    assert flow(first[:50, :99], second[:50, :99]).shape == (50, 99, 2)
    with pytest.raises(InputError, match="do not fit"):
        load_flow_estimator("raft", tmp_path / "raft.pth", torch.device("cpu"))
