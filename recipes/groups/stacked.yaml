# Normalised filter banks for three sets, at a lower frame rate.

vars:
  train:
  dev:
  test:

stages:
  raw-train: {op: fbank, in: {data: $train}, preset: fbank}
  raw-dev: {op: fbank, in: {data: $dev}, preset: fbank}
  raw-test: {op: fbank, in: {data: $test}, preset: fbank}

  train: {op: normalise, in: {feats: raw-train, data: $train}, with: {delta-order: 0, stack: 3}}
  dev: {op: normalise, in: {feats: raw-dev, data: $dev, like: train}}
  test: {op: normalise, in: {feats: raw-test, data: $test, like: train}}

outputs: {train: train, dev: dev, test: test}
