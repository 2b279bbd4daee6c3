# Word recognition on Kaldi data directories:
#     asrcrf run words train=data/train lexicon=lexicon.txt [dev=data/dev] [test=data/test]

vars:
  train: {help: a Kaldi data directory to train on}
  dev: {default: "", help: a Kaldi data directory to tune on; without one it is held out of train}
  test: {default: "", help: a Kaldi data directory to score}
  lexicon: {help: a file of words and their phones}
  lm: {default: ngram, help: an ARPA file; without one the stage `ngram` estimates it}
  sample-frequency: {default: "", help: "a rate in Hz to resample to; needed if the rates differ"}
  channel: {default: "", help: "the channel to use, from 0; needed if there are several"}
  oov: {default: "", help: "a word of the lexicon, such as <UNK>, for unknown words in train"}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}
  ignore: {default: "", help: "words that are not scored, such as <UNK>"}
  alignment: {default: hidden, choices: [hidden, given], help: "how `crf` is trained"}
  attributes: {default: "", help: "english or mandarin, for detectors of attributes in `crf`"}
  attribute-table: {default: "", help: a table of phones and attributes of your own}
  full: {default: "true", choices: ["true", "false"], help: false leaves out triphones and `neural`}
  pretrained: {default: "", help: "an encoder's folder or hub name, for the system of this name"}
  pretrained-layer: {default: "", help: "its layer to take; by default three quarters up"}

base:
  use: groups/first-passes
  with: {train: checked.train, dev: checked.dev, test: checked-test}

stages:
  hold-out: {op: hold-out, in: {data: $train, dev: $dev}}
  ngram: {op: estimate-lm, in: {transcripts: hold-out.train, lexicon: $lexicon}}

  # All else reads checked.train, checked.dev and checked-test, which carry the rate and channel.
  checked:
    op: prepare-words
    in: {train: hold-out.train, dev: hold-out.dev, lexicon: $lexicon, lm: $lm}
    with: {sample-frequency: $sample-frequency, channel: $channel, oov: $oov}
  checked-test:
    op: prepare-test
    in: {data: $test, like: checked.train, lexicon: $lexicon}
    with: {sample-frequency: $sample-frequency, channel: $channel}
    if: $test

  # The semi-Markov CRF must learn from errors like those on new speech, so each third of the
  # training speakers is decoded by models that were trained on the other two.
  fold1: {use: groups/fold, with: {fold: 1, train: checked.train, dev: checked.dev}}
  fold2: {use: groups/fold, with: {fold: 2, train: checked.train, dev: checked.dev}}
  fold3: {use: groups/fold, with: {fold: 3, train: checked.train, dev: checked.dev}}
  heard-train: {op: join-sets, in: {sets: [fold1.heard, fold2.heard, fold3.heard]}}
  scrf:
    op: train-on-sets
    in: {train: heard-train, dev: heard-dev, lexicon: weighed, lm: $lm}
    with: &scoring {replace: $replace, ignore: $ignore}
  two-pass:
    op: two-pass
    in: {ensemble: ensemble, rescorer: scrf.model, dev: heard-dev}
    with: *scoring
  rescored: {op: rescore-set, in: {model: scrf.model, lattices: heard-test}}
  scrf-dev: {op: score, in: {ref: checked.dev, hyp: scrf.dev, lexicon: $lexicon}, with: *scoring}
  scrf-test: {op: score, in: {ref: checked-test, hyp: rescored, lexicon: $lexicon}, with: *scoring}

  pretrained:
    use: groups/pretrained
    with:
      train: checked.train
      dev: checked.dev
      test: checked-test
      marks: marks
      like: hmm
      weighed: weighed
    if: $pretrained

systems:
  hmm: hmm-results
  hcrf: hcrf-results
  crf: crf-results
  tri: tri-results
  tri-hcrf: tri-hcrf-results
  neural: {model: neural.model, dev: neural.dev, test: neural.test}
  scrf: {model: two-pass, dev: scrf-dev, test: scrf-test}
  pretrained: pretrained
