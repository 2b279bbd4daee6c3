"""Speech with phone times from libespeak-ng."""

import ctypes
import ctypes.util
from typing import Any, NamedTuple

import numpy as np

_SYNCHRONOUS, _PHONEME_EVENTS, _UTF8, _BY_CHARACTER = 2, 1, 1, 1
_END_OF_LIST, _PHONEME = 0, 7
_SPEED, _VOLUME, _PITCH, _PITCH_RANGE = 1, 2, 3, 4

# A phoneme of espeak-ng's, then the ARPAbet phones that share its time.
_ARPABET_TABLE = """
    p P, b B, t T, t# T, t2 T, t[ T, ? T, d D, d# D, d[ D, k K, g G, tS CH, dZ JH, f F, v V, T TH,
    D DH, s S, z Z, S SH, Z ZH, h HH, m M, n N, N NG, l L, L L, l/2 L, r R, r- R, r/ R, R R, * T,
    w W, w# W, j Y, n- AH N, @L AH L, a AE, aa AE, a# AH, A: AA, 0 AA, O2 AO, O: AO, O AO, V AH,
    @ AH, @2 AH, @5 AH, @- AH, E EH, I IH, I2 IH, I# IH, i IY, i: IY, U UH, u: UW, 3 ER, 3: ER,
    VR ER, IR ER, eI EY, aI AY, aI2 AY, OI OY, aU AW, oU OW, A@ AA R, O@ AO R, o@ AO R, e@ EH R,
    i@ IY AH, i@3 IH R, U@ UH R, aI3 AY ER, aI@ AY AH, _ SIL, _: SIL, _! SIL, _| SIL, _:: SIL
"""
ARPABET = {name: phones for name, *phones in map(str.split, _ARPABET_TABLE.split(","))}
_GLIDE = ";"  # Joins two vowels, and is counted with the first.


class Delivery(NamedTuple):
    words_per_minute: int = 175
    pitch: int = 50
    pitch_range: int = 50


class Phone(NamedTuple):
    """A phone lasts from `start`, in seconds, until the next one starts."""

    name: str
    start: float


class _Event(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("message", ctypes.c_uint),
        ("text_position", ctypes.c_int),
        ("length", ctypes.c_int),
        ("milliseconds", ctypes.c_int),
        ("sample", ctypes.c_int),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event)
)


class Synthesiser:
    def __init__(self) -> None:
        library = ctypes.util.find_library("espeak-ng")
        if library is None:
            raise SystemExit("libespeak-ng is missing; on Debian: apt install espeak-ng")
        self._espeak = ctypes.CDLL(library)
        self.rate: int = self._espeak.espeak_Initialize(_SYNCHRONOUS, 0, None, _PHONEME_EVENTS)
        self._blocks: list[np.ndarray] = []
        self._phonemes: list[Phone] = []
        self._callback = _Callback(self._receive)
        self._espeak.espeak_SetSynthCallback(self._callback)
        ctypes.CDLL(None).srand(0)  # espeak-ng draws its breath noise from rand().

    def speak(self, text: str, voice: str, delivery: Delivery) -> tuple[np.ndarray, list[Phone]]:
        """Return float samples at `rate`, and ARPAbet phones."""
        if self._espeak.espeak_SetVoiceByName(voice.encode()):
            raise SystemExit(f"espeak-ng has no voice {voice}")
        settings = zip((_SPEED, _PITCH, _PITCH_RANGE, _VOLUME), (*delivery, 50), strict=True)
        for parameter, value in settings:
            self._espeak.espeak_SetParameter(parameter, value, 0)
        self._blocks, self._phonemes = [], []
        size = ctypes.c_size_t(len(text.encode()) + 1)
        self._espeak.espeak_Synth(text.encode(), size, 0, _BY_CHARACTER, 0, _UTF8, None, None)
        samples = np.concatenate(self._blocks) / 32768
        return samples, _to_arpabet(self._phonemes, len(samples) / self.rate)

    def _receive(self, samples: Any, count: int, events: Any) -> int:
        if count > 0:
            self._blocks.append(np.array(samples[:count]))
        for event in events:
            if event.type == _END_OF_LIST:
                break
            if event.type == _PHONEME and event.name.decode() != _GLIDE:
                self._phonemes.append(Phone(event.name.decode(), event.milliseconds / 1000))
        return 0


def _to_arpabet(phonemes: list[Phone], duration: float) -> list[Phone]:
    ends = [phoneme.start for phoneme in phonemes[1:]] + [duration]
    return [
        Phone(phone, start + (end - start) * index / len(ARPABET[name]))
        for (name, start), end in zip(phonemes, ends, strict=True)
        for index, phone in enumerate(ARPABET[name])
    ]
