# The whole chain on the built-in corpus of synthetic speech. It needs no data and no network.
#     asrcrf run demo

vars:
  full: {default: "false", choices: ["true", "false"], help: true adds triphones and `neural`}

stages:
  demo: {op: prepare-demo}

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
  "*.tune.beam": 13  # Short commands under a bigram need no wider a search.
