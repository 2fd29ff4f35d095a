"""Decoding and seeking in video files."""

import time

import av
import numpy as np
import pytest

from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets
from dalab.io.clips import find_clips
from dalab.io.frame_names import group_sequences
from dalab.io.videos import VideoFile, convert_to_rgb, decode_video
from tests.utils.clips import render_drive, write_video
from tests.utils.datasets import save_image

INDEXED_FRAMES = [np.full((48, 64, 3), 10 * index, np.uint8) for index in range(23)]


def decode_frame_index(image):
    return round(image.mean() / 10)


def read_frames(path):
    errors = []
    return [frame for clip in find_clips(path) for frame in clip.decode_frames(errors)], errors


@pytest.mark.parametrize(
    "name, codec", [("a.mp4", "libx264"), ("a.MKV", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4")]
)
def test_frames_come_in_display_order_and_seeking_is_exact(name, codec, tmp_path):
    frames, errors = read_frames(write_video(tmp_path / name, INDEXED_FRAMES, codec=codec))
    assert not errors and [(f.name, decode_frame_index(f.image)) for f in frames] == [
        (f"a/{i:06d}", i) for i in range(23)
    ]
    video = VideoFile(tmp_path / name)
    for index in np.random.default_rng(0).integers(23, size=40):
        assert np.array_equal(video.read(index), frames[index].image)


def test_variable_rate_keeps_every_frame_and_its_time(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([10, 40, 500], 22)]).tolist()
    frames, errors = read_frames(write_video(tmp_path / "a.mp4", INDEXED_FRAMES, times))
    assert not errors and [decode_frame_index(frame.image) for frame in frames] == list(range(23))
    assert [frame.seconds for frame in frames] == pytest.approx(np.divide(times, 1000))


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotated_video_is_upright(quarter_turns, mirror, tmp_path):
    upright = render_drive()[0][0]
    # The stored angle is the anticlockwise turn that a player applies, before it mirrors.
    stored = np.rot90(upright[:, ::-1] if mirror else upright, -quarter_turns)
    (frame,), _ = read_frames(
        write_video(tmp_path / "a.mp4", [stored], rotation=90 * quarter_turns, mirror=mirror)
    )
    assert np.abs(frame.image.astype(int) - upright).mean() < 6


@pytest.mark.parametrize("name, options", [("a.mp4", dict(movflags="faststart")), ("a.mkv", {})])
def test_truncated_video_yields_intact_frames_and_reports_frame_index(name, options, tmp_path):
    path = write_video(tmp_path / name, render_drive(frame_count=30)[0], **options)
    complete, _ = read_frames(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    frames, (error,) = read_frames(path)
    assert 5 < len(frames) < 25 and f"{path} from frame {len(frames)} on" in error
    assert all(np.array_equal(a.image, b.image) for a, b in zip(frames, complete, strict=False))


def test_corruption_inside_webm_file_does_not_renumber_its_frames(tmp_path):
    path = write_video(tmp_path / "a.webm", render_drive(frame_count=30)[0], codec="libvpx-vp9")
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) * 6 // 10] = bytes(len(content) * 6 // 10 - len(content) // 2)
    assert len(read_frames(path)[0]) == 30
    path.write_bytes(content)
    frames, (error,) = read_frames(path)
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(len(frames)) / 25)
    assert f"from frame {len(frames)} on" in error


def test_clip_trimmed_at_an_open_group_of_pictures_is_read(tmp_path):
    complete = write_video(
        tmp_path / "a.mp4", render_drive(frame_count=30)[0], x264="open-gop=1:keyint=10:bframes=3"
    )
    with av.open(str(complete)) as source, av.open(str(tmp_path / "b.mp4"), "w") as trimmed:
        stream = trimmed.add_stream_from_template(source.streams.video[0])
        keyframe_count = 0
        for packet in source.demux():
            if packet.is_keyframe:
                keyframe_count += 1
            if keyframe_count >= 2 and packet.size:
                packet.stream = stream
                trimmed.mux(packet)
    frames, errors = read_frames(tmp_path / "b.mp4")
    assert not errors and np.array_equal(
        [f.image for f in frames], [f.image for f in read_frames(complete)[0][10:]]
    )


def test_playlist_named_like_a_video_is_not_followed(tmp_path):
    write_video(tmp_path / "other.mp4", INDEXED_FRAMES)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    frames, errors = read_frames(tmp_path / "a.mp4")
    assert not frames and "a.mp4" in errors[0]


def test_sequences_are_sorted_naturally_and_cityscapes_is_split_into_snippets():
    assert group_sequences(["a/f10", "b/1", "a/f2"]) == [["a/f2", "a/f10"], ["b/1"]]
    assert len(group_sequences(["VID_20240101_120000_000015", "VID_20240101_120000_000030"])) == 1
    snippets = [[f"ulm/ulm_{a:06d}_{b + i:06d}" for i in range(3)] for a, b in ((0, 0), (0, 300), (1, 303))]
    assert group_sequences(reversed([name for names in snippets for name in names])) == snippets


@pytest.mark.parametrize("cache_gb", ["1", "0"])
def test_video_is_an_unlabelled_dataset(cache_gb, tmp_path, monkeypatch):
    monkeypatch.setenv("DALAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DALAB_CACHE_GB", cache_gb)
    path = write_video(tmp_path / "videos/a.mp4", INDEXED_FRAMES)
    for images in (path, path.parent):
        prepare_datasets(
            [dataset := RoadScenes("camvid", images=images, labelled=False, subset=dict(step=4))]
        )
        assert [decode_frame_index(dataset.load(i)["image"]) for i in reversed(range(len(dataset)))] == [
            20,
            16,
            12,
            8,
            4,
            0,
        ]
    save_image(tmp_path / "labels/a/000000.png", np.zeros((48, 64), np.uint8))
    assert len(RoadScenes("camvid", images=path, labels=tmp_path / "labels")) == 1
    with pytest.raises(InputError, match="holds no labels"):
        RoadScenes("camvid", images=path, labels=path.parent)


@pytest.mark.parametrize(
    "name, codec", [("a.3gp", "mpeg4"), ("a.flv", "libx264"), ("a.wmv", "mpeg4"), ("a.mxf", "mpeg2video")]
)
def test_less_common_containers_are_read(name, codec, tmp_path):
    video = VideoFile(write_video(tmp_path / name, INDEXED_FRAMES, codec=codec))
    assert video.frame_count == 23
    expected = [convert_to_rgb(frame) for frame, _ in decode_video(video.path)]
    for index in reversed(range(23)):
        np.testing.assert_array_equal(video.read(index), expected[index])


@pytest.mark.slow
def test_read_time_does_not_grow_with_keyframe_count(tmp_path):
    def measure_read_time(frame_count):
        frames = [np.zeros((16, 16, 3), np.uint8)] * frame_count
        path = write_video(tmp_path / f"{frame_count}.mp4", frames, x264="keyint=1")
        video = VideoFile(path)
        video.read(0)
        start_time = time.process_time()
        for index in range(1, 300):
            video.read(index)
        return time.process_time() - start_time

    assert measure_read_time(6000) < 2 * measure_read_time(300) + 0.01


@pytest.mark.parametrize("transfer, white_signal", [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_hdr_reference_white_is_near_white(transfer, white_signal, tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, width=32, height=32, pix_fmt="yuv420p10le")
        stream.codec_context.colorspace = 9
        stream.codec_context.color_primaries = 9
        stream.codec_context.color_trc = transfer
        for signal in (0, white_signal / 2, white_signal, 1):
            frame = av.VideoFrame(32, 32, "yuv420p10le")
            for plane, value in zip(frame.planes, (64 + 876 * signal, 512, 512), strict=True):
                plane.update(np.full(plane.buffer_size // 2, value, np.uint16).tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    black, grey, white, peak = (convert_to_rgb(frame).mean() for frame, _ in decode_video(tmp_path / "a.mp4"))
    assert black < 5 and 50 < grey < 130 and 230 < white < peak
