# Phone recognition with a phone bigram: the base of the recipes `timit` and `phones`.

vars:
  data: {help: "a stage with the outputs train, dev and test, and train-marks and so on"}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}
  ignore: {default: "", help: phones that are not scored}
  alignment: {default: hidden, choices: [hidden, given], help: "how `crf` is trained"}
  attributes: {default: english, help: a shipped table of attributes; empty for none}
  attribute-table: {default: "", help: a table of phones and attributes of your own}
  fine-train: {default: "", help: finer marks of train for the attribute detectors}
  fine-dev: {default: "", help: "the same of dev, for their accuracy"}
  pretrained: {default: "", help: "an encoder's folder or hub name, for the system of this name"}
  pretrained-layer: {default: "", help: "its layer to take; by default three quarters up"}

stages:
  feats:
    use: groups/features
    with: {train: $data.train, dev: $data.dev, test: $data.test}

  hmm:
    op: train-hmm
    in: {data: $data.train, feats: feats.train}
    with: {silence-probability: 0}  # The transcripts hold their own silences.
  hcrf:
    op: train-hcrf
    in: {init: hmm, data: $data.train, feats: feats.train, perturbed: [feats.low, feats.high]}
  tri: {op: train-tri, in: {init: hmm, data: $data.train, feats: feats.train}}
  tri-hcrf:
    op: train-hcrf
    in: {init: tri, data: $data.train, feats: feats.train, perturbed: [feats.low, feats.high]}
    preset: tri-hcrf

  detectors:
    op: train-detectors
    in:
      marks: $data.train-marks
      fine-marks: $fine-train
      feats: feats.train
      perturbed: [feats.low, feats.high]
    with: {attributes: $attributes, attribute-table: $attribute-table}
  detector-accuracy:
    op: score-detectors
    in: {detectors: detectors, marks: $data.dev-marks, fine-marks: $fine-dev, feats: feats.dev}
  crf:
    op: train-unaligned-crf
    in:
      data: $data.train
      feats: feats.train
      detectors: detectors
      perturbed: [feats.low, feats.high]
  chain-crf:
    op: train-frame-crf
    in: {detectors: detectors, marks: $data.train-marks, feats: feats.train}

  hmm-results:
    use: groups/evaluate
    with: {model: hmm, feats: feats, dev: $data.dev, test: $data.test, unit: phone}
  crf-results:
    use: groups/evaluate
    with:
      model: {$alignment: {hidden: crf, given: chain-crf}}
      feats: feats
      dev: $data.dev
      test: $data.test
      unit: phone
  hcrf-results:
    use: groups/evaluate
    with: {model: hcrf, feats: feats, dev: $data.dev, test: $data.test, unit: phone}
  tri-results:
    use: groups/evaluate
    with: {model: tri, feats: feats, dev: $data.dev, test: $data.test, unit: phone}
  tri-hcrf-results:
    use: groups/evaluate
    with: {model: tri-hcrf, feats: feats, dev: $data.dev, test: $data.test, unit: phone}

  neural:
    use: groups/neural
    with:
      train: $data.train
      dev: $data.dev
      test: $data.test
      marks: $data.train-marks
      unit: phone

  pretrained:
    use: groups/pretrained
    with:
      train: $data.train
      dev: $data.dev
      test: $data.test
      marks: $data.train-marks
      unit: phone
    if: $pretrained

  hmm-classifier: {op: train-hmm-classifier, in: {marks: $data.train-marks, feats: feats.train}}
  hcrf-classifier:
    op: train-hcrf-classifier
    in:
      init: hmm-classifier
      marks: $data.train-marks
      feats: feats.train
      perturbed: [feats.low, feats.high]

  hmm-classified: {use: groups/classify, with: {classifier: hmm-classifier, feats: feats}}
  hcrf-classified: {use: groups/classify, with: {classifier: hcrf-classifier, feats: feats}}

systems:
  hmm: hmm-results
  hcrf: hcrf-results
  crf: crf-results
  tri: tri-results
  tri-hcrf: tri-hcrf-results
  neural: {model: neural.model, dev: neural.dev, test: neural.test}
  pretrained: pretrained
  hmm-classify: hmm-classified
  hcrf-classify: hcrf-classified

outputs: {detector-accuracy: detector-accuracy}
