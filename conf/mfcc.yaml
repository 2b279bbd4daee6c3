# MFCCs as Kaldi's recipes make them, with C0 in place of the log energy.
use-energy: false
