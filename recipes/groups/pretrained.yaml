# A small neural CRF on the frames of a pretrained speech encoder, which stays as it is.

vars:
  pretrained: {help: "a folder, or a name on the Hugging Face hub"}
  pretrained-layer: ""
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

stages:
  feats: {use: groups/encoded}
  network:
    op: train-neural
    in: {data: $train, feats: feats.train, marks: $marks, lexicon: $lexicon, like: $like}
    # The encoder has already weighed context, tempo and voice, so little is left to learn.
    with:
      width: 128
      dilations: [1, 2]
      pair-count: 0
      stretch: 0
      contrast: 0
      dropout: 0.1
      phone-weight: 0.1
      margin: 0
      hour-epochs: 4
  results:
    use: groups/evaluate
    with: {model: network, feats: feats, lexicon: $weighed}

outputs: {model: results.model, dev: results.dev, test: results.test}
