# CMU's AN4: spelled names, addresses and numbers.
#     asrcrf run an4 [corpus=FOLDER] [lm=bigram]

vars:
  corpus: {default: "", help: AN4's folder; without one it is downloaded}
  lm: {default: flat, choices: [flat, bigram]}

stages:
  an4: {op: prepare-an4, with: {corpus: $corpus}}

base:
  use: words
  with:
    train: an4.train
    dev: an4.dev
    test: an4.test
    lexicon: an4.lexicon
    lm:
      $lm: {flat: an4.lm, bigram: ngram}
    attributes: english
    replace: [OH=O]  # The two words sound the same.

set:
  ngram.order: 2
