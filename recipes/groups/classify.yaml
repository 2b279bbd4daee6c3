# One classifier: label the marked segments of dev and test, and count those that are wrong.

vars:
  classifier:
  data: {help: a stage with the outputs dev-marks and test-marks}
  feats: {help: a group with the outputs dev and test}
  replace: ""
  ignore: ""

stages:
  classify-dev:
    op: classify
    in: {classifier: $classifier, marks: $data.dev-marks, feats: $feats.dev}
  classify-test:
    op: classify
    in: {classifier: $classifier, marks: $data.test-marks, feats: $feats.test}

  score-dev:
    op: score-segments
    in: {ref: $data.dev-marks, hyp: classify-dev}
    with: {replace: $replace, ignore: $ignore}
  score-test:
    op: score-segments
    in: {ref: $data.test-marks, hyp: classify-test}
    with: {replace: $replace, ignore: $ignore}

outputs: {model: $classifier, dev: score-dev, test: score-test}
