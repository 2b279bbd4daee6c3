# Word recognition on Kaldi data directories:
#     asrcrf run words train=data/train dev=data/dev test=data/test lexicon=lexicon.txt

vars:
  train: {help: a Kaldi data directory to train on}
  dev: {help: a Kaldi data directory to tune on}
  test: {help: a Kaldi data directory to score}
  lexicon: {help: a file of words and their phones}
  lm: {default: ngram, help: an ARPA file; without one the stage `ngram` estimates it}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}

stages:
  feats: {use: groups/features}
  ngram: {op: estimate-lm, in: {transcripts: $train, lexicon: $lexicon}}

  hmm:
    op: train-hmm
    in: {data: $train, feats: feats.train, lexicon: $lexicon}
  weighed:
    op: weigh-lexicon
    in: {model: hmm, data: $train, feats: feats.train, lexicon: $lexicon}
  hcrf:
    op: train-hcrf
    in:
      init: hmm
      data: $train
      feats: feats.train
      lexicon: $lexicon
      perturbed: [feats.low, feats.high]

  hmm-results: {use: groups/evaluate, with: {model: hmm, feats: feats, lexicon: weighed}}
  hcrf-results: {use: groups/evaluate, with: {model: hcrf, feats: feats, lexicon: weighed}}

systems:
  hmm: hmm-results
  hcrf: hcrf-results
