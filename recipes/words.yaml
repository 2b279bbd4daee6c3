# Word recognition on Kaldi data directories:
#     asrcrf run words train=data/train dev=data/dev test=data/test lexicon=lexicon.txt

vars:
  train: {help: a Kaldi data directory to train on}
  dev: {help: a Kaldi data directory to tune on}
  test: {help: a Kaldi data directory to score}
  lexicon: {help: a file of words and their phones}
  lm: {default: ngram, help: an ARPA file; without one the stage `ngram` estimates it}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}
  ignore: {default: "", help: "words that are not scored, such as <UNK>"}
  alignment: {default: hidden, choices: [hidden, given], help: "how `crf` is trained"}
  attributes: {default: "", help: "english or mandarin, for detectors of attributes in `crf`"}
  attribute-table: {default: "", help: a table of phones and attributes of your own}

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

  marks:
    op: align-phones
    in: {model: hmm, data: $train, feats: feats.train, lexicon: $lexicon}
  detectors:
    op: train-detectors
    in: {marks: marks, feats: feats.train, perturbed: [feats.low, feats.high]}
    with: {attributes: $attributes, attribute-table: $attribute-table}
  crf:
    op: train-unaligned-crf
    in:
      data: $train
      feats: feats.train
      detectors: detectors
      lexicon: $lexicon
      like: hmm
      perturbed: [feats.low, feats.high]
  chain-crf:
    op: train-frame-crf
    in: {detectors: detectors, marks: marks, feats: feats.train, like: hmm}

  hmm-results: {use: groups/evaluate, with: {model: hmm, feats: feats, lexicon: weighed}}
  hcrf-results: {use: groups/evaluate, with: {model: hcrf, feats: feats, lexicon: weighed}}
  crf-results:
    use: groups/evaluate
    with:
      model: {$alignment: {hidden: crf, given: chain-crf}}
      feats: feats
      lexicon: weighed

systems:
  hmm: hmm-results
  hcrf: hcrf-results
  crf: crf-results
