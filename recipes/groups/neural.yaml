# The neural CRF: its own features, the network, and the recogniser that is tuned on dev.

vars:
  train:
  dev:
  test:
  marks: {help: "the times of train's phones, for the network's side task"}
  like: {default: "", help: a model whose silence to take}
  lexicon: {default: "", help: without a lexicon and an LM the system recognises phones}
  weighed: {default: "", help: the lexicon to decode with}
  lm: ""
  replace: ""
  ignore: ""
  unit: word
  attributes: ""
  attribute-table: ""

stages:
  feats: {use: groups/stacked}
  network:
    op: train-neural
    in: {data: $train, feats: feats.train, marks: $marks, lexicon: $lexicon, like: $like}
    with: {attributes: $attributes, attribute-table: $attribute-table}
  results:
    use: groups/evaluate
    with: {model: network, feats: feats, lexicon: $weighed}

outputs:
  model: results.model
  dev: results.dev
  test: results.test
  train-feats: feats.train
  dev-feats: feats.dev
  test-feats: feats.test
