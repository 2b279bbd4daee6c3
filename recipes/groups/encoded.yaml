# A pretrained encoder's frames for three sets.

vars:
  pretrained: {help: "a folder, or a name on the Hugging Face hub"}
  pretrained-layer: ""
  train:
  dev:
  test:

stages:
  train:
    op: pretrained
    in: {data: $train}
    with: &encoder {encoder: $pretrained, layer: $pretrained-layer}
  dev: {op: pretrained, in: {data: $dev}, with: *encoder}
  test: {op: pretrained, in: {data: $test}, with: *encoder}

outputs: {train: train, dev: dev, test: test}
