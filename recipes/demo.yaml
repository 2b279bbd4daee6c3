# The whole chain on the built-in corpus of synthetic speech. It needs no data and no network.
#     asrcrf run demo

vars:
  full: {default: "false", choices: ["true", "false"], help: true adds triphones and `neural`}

stages:
  demo: {op: prepare-demo}
  heard-train: {op: join-sets, in: {sets: [fold1.heard, fold2.heard]}}  # Two folds: see `set`.

base:
  use: words
  with:
    train: demo.train
    dev: demo.dev
    test: demo.test
    lexicon: demo.lexicon
    attributes: english

set:
  ngram.order: 2
  # Short commands under a bigram need no wider a search.
  "*.tune.beam": 13
  "*.tune.max-active": 1000
  # Smaller and briefer than the defaults, since a first run should end soon.
  "*.split.folds": 2
  "*.detectors.phone-layers": [256, 256]
  "*.detectors.attribute-layers": [24, 24]
  scrf.margin: [1]
  scrf.l2: [30, 10, 3]
