# One system: tune an acoustic model on dev, then decode and score dev and test.

vars:
  model:
  feats: {help: a group with the outputs dev and test}
  lexicon: {default: "", help: without a lexicon and an LM the system recognises phones}
  lm: ""
  dev:
  test:
  replace: ""
  ignore: ""
  unit: word

stages:
  tune:
    op: tune
    in: {model: $model, lexicon: $lexicon, lm: $lm, data: $dev, feats: $feats.dev}
    with: {replace: $replace, ignore: $ignore}

  decode-dev: {op: decode, in: {recognizer: tune, feats: $feats.dev}}
  decode-test: {op: decode, in: {recognizer: tune, feats: $feats.test}}

  score-dev:
    op: score
    in: {ref: $dev, hyp: decode-dev, lexicon: $lexicon}
    with: {replace: $replace, ignore: $ignore, unit: $unit}
  score-test:
    op: score
    in: {ref: $test, hyp: decode-test, lexicon: $lexicon}
    with: {replace: $replace, ignore: $ignore, unit: $unit}

outputs: {model: tune, dev: score-dev, test: score-test}
