# One system: tune an acoustic model on dev, then decode and score dev and test.

vars:
  model:
  feats: {help: a group with the outputs dev and test}
  lexicon:
  lm:
  dev:
  test:
  replace: ""

stages:
  tune:
    op: tune
    in: {model: $model, lexicon: $lexicon, lm: $lm, data: $dev, feats: $feats.dev}
    with: {replace: $replace}

  decode-dev: {op: decode, in: {recognizer: tune, feats: $feats.dev}}
  decode-test: {op: decode, in: {recognizer: tune, feats: $feats.test}}

  score-dev: {op: score, in: {ref: $dev, hyp: decode-dev}, with: {replace: $replace}}
  score-test: {op: score, in: {ref: $test, hyp: decode-test}, with: {replace: $replace}}

outputs: {model: tune, dev: score-dev, test: score-test}
