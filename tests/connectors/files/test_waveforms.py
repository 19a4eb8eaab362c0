import wave

import numpy as np
import pytest
from scipy.io import savemat, wavfile

from driftwarden.errors import UserError
from driftwarden.schemas.times import SECOND, UNDATED
from tests.connectors.files.support import Read

SIGNAL = np.sin(np.arange(300_000) / 10) / 2


def channels(read):
    names = dict.fromkeys(piece.channel for piece in read.records)
    return {name: np.concatenate([p.samples for p in read.records if p.channel == name]) for name in names}


@pytest.mark.parametrize(
    ("kind", "scale", "zero"), [("f4", 1, 0), ("i2", 2**15, 0), ("i4", 2**31, 0), ("u1", 128, 128)]
)
def test_wav_samples_are_fractions_of_full_scale(tmp_path, kind, scale, zero):
    wavfile.write(tmp_path / "fan.WAV", 12_000, (SIGNAL * scale + zero).astype(kind))
    read = Read(tmp_path / "fan.WAV")
    assert np.allclose(channels(read)["vibration"], SIGNAL, atol=0.01)
    first, second, _ = read.records
    assert (first.asset, first.start, first.rate, first.samples.dtype) == ("fan", UNDATED, 12_000, np.float32)
    assert second.start == UNDATED + round(len(first.samples) / 12_000 * SECOND)


def test_two_channels_of_24_bits(tmp_path):
    whole = (np.column_stack([SIGNAL, -SIGNAL]) * 2**23).astype("<i4")
    with wave.open(str(tmp_path / "fan.wav"), "wb") as file:
        file.setparams((2, 3, 8000, 0, "NONE", ""))
        file.writeframes(whole.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    read = Read(tmp_path / "fan.wav")
    assert [piece.channel for piece in read.records] == ["channel_1", "channel_2"] * 3
    assert np.allclose(channels(read)["channel_2"], -SIGNAL, atol=1e-6)
    assert np.allclose(
        channels(Read(tmp_path / "fan.wav", channels=("*2",)))["vibration"], -SIGNAL, atol=1e-6
    )


def test_a_mat_file_without_a_rate_needs_one(tmp_path):
    savemat(tmp_path / "97.mat", {"X097_DE_time": SIGNAL[:, None], "X097_FE_time": -SIGNAL, "X097RPM": 1796})
    with pytest.raises(UserError, match="--rate"):
        Read(tmp_path / "97.mat")
    read = Read(tmp_path / "97.mat", rate=12_000)
    assert (list(channels(read)), read.records[0].rpm) == (["DE_time", "FE_time"], 1796)
    with pytest.raises(UserError, match="the file has DE_time, FE_time"):
        Read(tmp_path / "97.mat", rate=12_000, channels=("BA*",))


@pytest.mark.parametrize(
    "variables",
    [
        {"bearing": {"gs": SIGNAL, "sr": 48_000, "rate": 25}},
        {"t": np.arange(len(SIGNAL)) / 48_000, "x": SIGNAL},
    ],
)
def test_a_mat_file_can_give_its_rate(tmp_path, variables):
    savemat(tmp_path / "fan.mat", variables)
    read = Read(tmp_path / "fan.mat")
    assert read.records[0].rate == 48_000 and (channels(read)["vibration"] == SIGNAL.astype("f4")).all()


@pytest.mark.parametrize("name", ["fan.wav", "fan.mat"])
@pytest.mark.parametrize("content", [b"", b"RIFF\0\0", b"time,x\n" * 50])
def test_a_damaged_file_gets_one_message(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}: this is not a"):
        Read(tmp_path / name)


def test_a_real_recording_is_the_same_as_wav_and_as_mat(data):
    original = Read(data / "cwru" / "105.mat", rate=12_000, channels=("DE*",))
    assert (channels(original)["vibration"] == channels(Read(data / "cwru" / "105.wav"))["vibration"]).all()
