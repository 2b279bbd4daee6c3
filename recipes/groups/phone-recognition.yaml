# Phone recognition with a phone bigram: the base of the recipes `timit` and `phones`.

vars:
  data: {help: "a stage with the outputs train, dev and test, and train-marks and so on"}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}
  ignore: {default: "", help: phones that are not scored}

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

  hmm-results:
    use: groups/evaluate
    with: {model: hmm, feats: feats, dev: $data.dev, test: $data.test, unit: phone}
  hcrf-results:
    use: groups/evaluate
    with: {model: hcrf, feats: feats, dev: $data.dev, test: $data.test, unit: phone}

systems:
  hmm: hmm-results
  hcrf: hcrf-results
