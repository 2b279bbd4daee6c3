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

base: {use: groups/first-passes}

stages:
  ngram: {op: estimate-lm, in: {transcripts: $train, lexicon: $lexicon}}

  # The semi-Markov CRF must learn from errors like those on new speech, so each third of the
  # training speakers is decoded by models that were trained on the other two.
  fold1: {use: groups/fold, with: {fold: 1}}
  fold2: {use: groups/fold, with: {fold: 2}}
  fold3: {use: groups/fold, with: {fold: 3}}
  heard-train: {op: join-sets, in: {sets: [fold1.heard, fold2.heard, fold3.heard]}}
  scrf:
    op: train-on-sets
    in: {train: heard-train, dev: heard-dev, lexicon: weighed, lm: $lm}
    with: &scoring {replace: $replace, ignore: $ignore}
  two-pass: {op: two-pass, in: {ensemble: ensemble, rescorer: scrf.model}}
  rescored: {op: rescore-set, in: {model: scrf.model, lattices: heard-test}}
  scrf-dev: {op: score, in: {ref: $dev, hyp: scrf.dev, lexicon: $lexicon}, with: *scoring}
  scrf-test: {op: score, in: {ref: $test, hyp: rescored, lexicon: $lexicon}, with: *scoring}

systems:
  hmm: hmm-results
  hcrf: hcrf-results
  crf: crf-results
  scrf: {model: two-pass, dev: scrf-dev, test: scrf-test}
