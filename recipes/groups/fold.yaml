# Lattices and streams for one fold of the training speakers, from models trained on the others.

vars:
  fold:
  folds: 3
  train:
  dev:
  lexicon:
  lm:
  replace: ""
  ignore: ""
  alignment: hidden
  attributes: ""
  attribute-table: ""
  full: "true"

stages:
  split:
    op: jackknife
    in: {data: $train, lexicon: $lexicon, lm: $lm}
    with: {fold: $fold, folds: $folds}

base:
  use: groups/first-passes
  with: {train: split.rest, test: split.held-out, lm: split.lm}

outputs: {heard: heard-test}
