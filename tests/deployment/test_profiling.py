"""`dalab profile`."""

import json

import pytest


@pytest.mark.slow
def test_parameters_and_flops_match_hand_calculation(tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr("dalab.deployment.profiling.TIMED_SECONDS", 0)
    head = dict(type="ParseNetHead", in_channels=16)
    model = dict(type="EncoderDecoder", backbone=dict(type="VGG16", channels=2), decode_head=head)
    config_path = tmp_path / "config.py"
    config_path.write_text(f"model = {model}\nclasses = ['a', 'b', 'c']\n")
    assert run_cli("profile", config_path, "--size", 128, 64, "--json", tmp_path / "profile.json")[0] == 0

    channels = [3, 2, 2, 4, 4, 8, 8, 8, 16, 16, 16, 16, 16, 16]
    strides = [1, 1, 2, 2, 4, 4, 4, 8, 8, 8, 16, 16, 16]
    parameter_count = 32 + 33 * 3  # the head's
    multiply_add_count = 32 * 3 * 8
    for in_channels, out_channels, stride in zip(channels[:-1], channels[1:], strides, strict=True):
        parameter_count += 9 * in_channels * out_channels + out_channels
        multiply_add_count += 9 * in_channels * out_channels * 128 * 64 // stride**2
    profile = json.loads((tmp_path / "profile.json").read_text())
    assert profile["parameters"] == parameter_count
    assert profile["flops"] == 2 * multiply_add_count
    assert profile["peak_bytes"] > 128 * 64 * 3 * 4
    assert profile["milliseconds"] > 0


def test_profile_rejects_invalid_arguments(run_cli):
    assert "Did you mean 'enet'" in run_cli("profile", "enett")[0]
    assert "--runtime is 'openvino'" in run_cli("profile", "enet", "--runtime", "openvino")[0]
    assert "--size must be" in run_cli("profile", "enet", "--size", 8, 8)[0]
