# Every kind of stage and of stored result, at the least cost.

vars:
  corpus:

stages:
  lm: {op: estimate-lm, in: {transcripts: $corpus/train, lexicon: $corpus/lexicon.txt}}
  raw-train: {op: mfcc, in: {data: $corpus/train}}
  raw-dev: {op: mfcc, in: {data: $corpus/dev}}
  train: {op: normalise, in: {feats: raw-train, data: $corpus/train}}
  dev: {op: normalise, in: {feats: raw-dev, data: $corpus/dev, like: train}}

  hmm:
    op: train-hmm
    in: {data: $corpus/train, feats: train, lexicon: $corpus/lexicon.txt}
    with: {flat-passes: 3, rounds: 3, steps: 1}
  hcrf:
    op: train-hcrf
    in: {init: hmm, data: $corpus/train, feats: train, lexicon: $corpus/lexicon.txt}
    with: {epochs: 4, batch-frames: 1000}

  hmm-tuned:
    op: tune
    in: {model: hmm, lexicon: $corpus/lexicon.txt, lm: lm, data: $corpus/dev, feats: dev}
  hcrf-tuned:
    op: tune
    in: {model: hcrf, lexicon: $corpus/lexicon.txt, lm: lm, data: $corpus/dev, feats: dev}
  hmm-words: {op: decode, in: {recognizer: hmm-tuned, feats: dev}}
  lattices: {op: decode-lattices, in: {recognizer: hcrf-tuned, feats: dev}}
  hcrf-words: {op: lattice-best-path, in: {lattices: lattices}}
  hmm-score: {op: score, in: {ref: $corpus/dev, hyp: hmm-words}}
  hcrf-score: {op: score, in: {ref: $corpus/dev, hyp: hcrf-words}}

systems:
  hmm: {model: hmm-tuned, dev: hmm-score}
  hcrf: {model: hcrf-tuned, dev: hcrf-score}

outputs: {lattices: lattices}
