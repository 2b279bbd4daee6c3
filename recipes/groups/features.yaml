# Normalised features for three sets, all made in the same way.

vars:
  train:
  dev:
  test:
  front-end: {default: mfcc, choices: [mfcc, plp, fbank]}
  preset: mfcc

stages:
  raw-train: {op: $front-end, in: {data: $train}, preset: $preset}
  raw-dev: {op: $front-end, in: {data: $dev}, preset: $preset}
  raw-test: {op: $front-end, in: {data: $test}, preset: $preset}

  train: {op: normalise, in: {feats: raw-train, data: $train}}
  dev: {op: normalise, in: {feats: raw-dev, data: $dev, like: train}}
  test: {op: normalise, in: {feats: raw-test, data: $test, like: train}}

  # The training speech again, as if from longer and shorter vocal tracts.
  raw-low: {op: $front-end, in: {data: $train}, preset: $preset, with: {vtln-warp: 0.92}}
  raw-high: {op: $front-end, in: {data: $train}, preset: $preset, with: {vtln-warp: 1.08}}
  low: {op: normalise, in: {feats: raw-low, data: $train, like: train}}
  high: {op: normalise, in: {feats: raw-high, data: $train, like: train}}

outputs: {train: train, dev: dev, test: test, low: low, high: high}
