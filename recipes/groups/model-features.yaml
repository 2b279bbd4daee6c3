# Features for three sets, made by a model's own front end.

vars:
  model:
  train:
  dev:
  test:

stages:
  train: {op: model-feats, in: {model: $model, data: $train}}
  dev: {op: model-feats, in: {model: $model, data: $dev}}
  test: {op: model-feats, in: {model: $model, data: $test}}

  # The training speech again, as if from longer and shorter vocal tracts.
  low: {op: model-feats, in: {model: $model, data: $train}, with: {vtln-warp: 0.92}}
  high: {op: model-feats, in: {model: $model, data: $train}, with: {vtln-warp: 1.08}}

outputs: {train: train, dev: dev, test: test, low: low, high: high}
