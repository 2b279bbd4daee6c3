import contextlib
import io
import os
import struct

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile

from asrcrf.data.audio import Audio, decode_audio, open_audio, read_audio, resample
from asrcrf.errors import InputError

PCM = np.random.default_rng(0).integers(-13000, 13000, 16000).astype(np.int16)
SIGNAL = PCM / 32768


def encode(samples=SIGNAL, format="WAV", subtype=None, rate=16000):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, format=format, subtype=subtype)
    return stream.getvalue()


def sphere(body, count=16000, coding="pcm", width=2, order="01"):
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 16000\nsample_count -i {count}\n"
        f"sample_n_bytes -i {width}\nsample_byte_format -s{len(order)} {order}\n"
        f"sample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    return header.encode().ljust(1024) + body


def flac_claiming(samples):
    content = bytearray(encode(format="FLAC"))
    content[21:26] = ((content[21] & 0xF0) << 32 | samples).to_bytes(5)
    return bytes(content)


def all_channels(path):
    with open_audio(path, path.name) as reader:
        return reader.rate, reader.read(0, reader.length)


@pytest.fixture(params=["file", "bytes"])
def read(request, tmp_path):
    def from_file(content, channel=None):
        (tmp_path / "SA1.WAV").write_bytes(content)
        return read_audio(tmp_path / "SA1.WAV", channel)

    def from_bytes(content, channel=None):
        return decode_audio(content, "SA1.WAV", channel)

    return from_file if request.param == "file" else from_bytes


@pytest.mark.parametrize(
    "kind", ["WAV PCM_16", "WAV PCM_24", "WAV FLOAT", "WAVEX PCM_32", "RF64 DOUBLE", "FLAC PCM_16"]
)
def test_every_coding_has_the_same_scale(read, kind):
    audio = read(encode(SIGNAL, *kind.split()))
    assert (audio.rate, audio.samples.dtype) == (16000, np.float32)
    np.testing.assert_array_equal(audio.samples, SIGNAL)


@pytest.mark.parametrize(("order", "dtype"), [("01", "<i2"), ("10", ">i2")])
def test_sphere_is_known_by_its_bytes_and_ends_at_its_count(read, order, dtype):
    content = sphere(PCM.astype(dtype).tobytes() + b"padding!", order=order)
    np.testing.assert_array_equal(read(content).samples, SIGNAL)


def test_sphere_mu_law_gives_the_g711_values(read):
    content = sphere(bytes([0xFF, 0x80, 0x00, 0xFE]), count=4, coding="ulaw", width=1, order="1")
    assert list(read(content).samples * 32768) == [0, 32124, -32124, 8]


@pytest.mark.parametrize("coding", ["pcm,embedded-shorten-v2.00", "pcm"])
def test_shorten_is_named_with_a_way_to_convert(read, coding):
    with pytest.raises(InputError, match=r"shorten.*sph2pipe -f wav .*SA1\.WAV"):
        read(sphere(b"ajkg" + bytes(32000), coding=coding))


@pytest.mark.parametrize("format", ["WAV", "RF64", "NIST"])
def test_a_short_file_is_refused_with_both_counts(read, format):
    with pytest.raises(InputError, match=r"SA1\.WAV is cut off.* 16000 samples.* holds 8000"):
        read(encode(format=format)[:-16000])


@pytest.mark.parametrize("format", ["FLAC", "OGG"])
def test_a_short_compressed_file_is_refused(read, format):
    with pytest.raises(InputError, match=r"SA1\.WAV is cut off"):
        read(encode(format=format)[:-500])


def test_damage_inside_a_flac_file_is_refused(read):
    content = bytearray(encode(format="FLAC"))
    content[12000:12010] = bytes(10)
    with pytest.raises(InputError, match="cut off"):
        read(bytes(content))


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_stream_is_read_to_its_end(read, size):
    content = bytearray(encode())
    content[4:8] = content[40:44] = struct.pack("<I", size)
    np.testing.assert_array_equal(read(bytes(content)).samples, SIGNAL)


def test_a_flac_stream_is_read_to_its_end(read):
    np.testing.assert_array_equal(read(flac_claiming(0)).samples, SIGNAL)


def test_a_huge_claimed_length_takes_no_huge_memory(read):
    with pytest.raises(InputError, match="cut off"):
        read(flac_claiming(2**36 - 1))


def test_a_pipe_can_be_read():
    source, sink = os.pipe()
    os.write(sink, encode(SIGNAL[:100]))
    os.close(sink)
    np.testing.assert_array_equal(read_audio(f"/dev/fd/{source}").samples, SIGNAL[:100])
    os.close(source)


def test_several_channels_need_a_choice(read):
    stereo = encode(np.stack([0 * SIGNAL, SIGNAL], axis=1))
    np.testing.assert_array_equal(read(stereo, channel=1).samples, SIGNAL)
    with pytest.raises(InputError, match=r"2 channels.*--channel"):
        read(stereo)
    with pytest.raises(InputError, match="no channel 2"):
        read(stereo, channel=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"not audio at all" * 9, "is not audio"),
        (encode(np.array([0, np.nan]), subtype="FLOAT"), "holds NaN"),
        (encode(rate=1), "claims 1 Hz"),
    ],
    ids=["empty", "text", "nan", "rate"],
)
def test_unusable_audio_is_named(read, content, message):
    with pytest.raises(InputError, match=f"SA1.WAV {message}"):
        read(content)


@pytest.mark.parametrize("format", ["WAV", "RF64", "NIST", "FLAC"])
def test_damaged_headers_give_finite_samples_or_a_message(read, format):
    generator = np.random.default_rng(1)
    for _ in range(100):
        content = np.frombuffer(encode(SIGNAL[:200], format), np.uint8).copy()
        content[generator.integers(4, 180, 4)] = generator.choice([0, 48, 57, 255], 4)
        with contextlib.suppress(InputError):
            assert np.isfinite(read(content.tobytes(), channel=0).samples).all()


def test_resampling_keeps_a_tone():
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate).astype(np.float32)

    audio = resample(Audio(tone(44100), 44100), 16000)
    np.testing.assert_allclose(audio.samples[200:-200], tone(16000)[200:-200], atol=1e-4)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_public_wav_files_agree_with_scipy_or_are_refused(shared):
    refused = {
        "eof": "promises 4410 samples but it holds 236",
        "data": "no WAV data chunk",
        "chunk": "no WAV data chunk",
        "inconsistent": "contradicts itself",
    }
    paths = [path for path in shared("formats/wav").iterdir() if "ulaw" not in path.name]
    assert len(paths) == 24
    for path in paths:
        if message := refused.get(path.stem.split("-")[-1]):
            with pytest.raises(InputError, match=message):
                all_channels(path)
            continue
        if path.name == "padded24b.wav":  # Its size counts a pad byte, which SciPy trips over.
            assert len(read_audio(path).samples) == 3713
            continue
        rate, expected = scipy.io.wavfile.read(path)
        if expected.dtype.kind == "u":
            expected = expected / 128 - 1
        elif expected.dtype.kind == "i":
            expected = expected / 2.0 ** (8 * expected.itemsize - 1)
        actual_rate, samples = all_channels(path)
        assert actual_rate == rate
        expected = expected.reshape(len(expected), -1)
        np.testing.assert_allclose(samples, expected, atol=1e-7, err_msg=path.name)


def test_public_mu_law_and_sphere_files(shared):
    mu_law = read_audio(shared("formats/wav/test-8000Hz-le-1ch-1byte-ulaw.wav")).samples
    assert list(mu_law * 32768) == [0, 20860, 29052, 20860, 0, -20860, -29052, -20860, 0]
    for name, rate, shape, dtype, scale in [
        ("stereo.sph", 8000, (8000, 2), "<i2", 32768),
        ("example3.sph", 16000, (46242, 1), "i1", 128),
    ]:
        path = shared(f"formats/sphere/{name}")
        actual_rate, samples = all_channels(path)
        assert actual_rate == rate
        expected = np.fromfile(path, dtype, offset=1024).reshape(shape)
        np.testing.assert_array_equal(samples * scale, expected)
