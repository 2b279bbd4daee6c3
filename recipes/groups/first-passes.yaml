# The word recognisers of one training set, and the ensemble whose output `scrf` rescores.

vars:
  train:
  dev:
  test:
  lexicon:
  lm:
  replace: ""
  ignore: ""
  alignment: hidden
  attributes: ""
  attribute-table: ""
  full: "true"

stages:
  feats: {use: groups/features}

  hmm:
    op: train-hmm
    in: {data: $train, feats: feats.train, lexicon: $lexicon}
  weighed:
    op: weigh-lexicon
    in: {model: hmm, data: $train, feats: feats.train, lexicon: $lexicon}
  hcrf:
    op: train-hcrf
    in:
      init: hmm
      data: $train
      feats: feats.train
      lexicon: $lexicon
      perturbed: [feats.low, feats.high]

  marks:
    op: align-phones
    in: {model: hmm, data: $train, feats: feats.train, lexicon: $lexicon}
  detectors:
    op: train-detectors
    in: {marks: marks, feats: feats.train, perturbed: [feats.low, feats.high]}
    with: {attributes: $attributes, attribute-table: $attribute-table}
  crf:
    op: train-unaligned-crf
    in:
      data: $train
      feats: feats.train
      detectors: detectors
      lexicon: $lexicon
      like: hmm
      perturbed: [feats.low, feats.high]
  chain-crf:
    op: train-frame-crf
    in: {detectors: detectors, marks: marks, feats: feats.train, like: hmm}

  hmm-results: {use: groups/evaluate, with: {model: hmm, feats: feats, lexicon: weighed}}
  hcrf-results: {use: groups/evaluate, with: {model: hcrf, feats: feats, lexicon: weighed}}
  crf-results:
    use: groups/evaluate
    with:
      model: &crf {$alignment: {hidden: crf, given: chain-crf}}
      feats: feats
      lexicon: weighed

  tri:
    op: train-tri
    in: {init: hmm, data: $train, feats: feats.train, lexicon: $lexicon}
    if: $full
  tri-hcrf:
    op: train-hcrf
    in:
      init: tri
      data: $train
      feats: feats.train
      lexicon: $lexicon
      perturbed: [feats.low, feats.high]
    preset: tri-hcrf
  tri-results: {use: groups/evaluate, with: {model: tri, feats: feats, lexicon: weighed}}
  tri-hcrf-results: {use: groups/evaluate, with: {model: tri-hcrf, feats: feats, lexicon: weighed}}

  neural:
    use: groups/neural
    with: {marks: marks, like: hmm, weighed: weighed}
    if: $full

  hmm-phones: {op: phone-detector, in: {model: hmm}}
  crf-phones: {op: phone-detector, in: {model: *crf}}
  neural-phones: {op: phone-detector, in: {model: neural.model}}
  biphones: {op: train-hmm-detector, in: {marks: marks, feats: feats.train}}
  syllables:
    op: syllable-detector
    in: {model: *crf, data: $train, lexicon: $lexicon}
    with: {attributes: $attributes}
    if: $attributes
  manner:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attribute: manner, attributes: $attributes}
    if: $attributes
  place:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attribute: place, attributes: $attributes}
    if: $attributes
  ensemble:
    op: ensemble
    in:
      first-pass: {$full: {"true": tri-hcrf-results.model, "false": hcrf-results.model}}
      detectors:
        hmm-phones: hmm-phones
        crf-phones: crf-phones
        biphones: biphones
        syllables: syllables
        manner: manner
        place: place
        hmm-words: hmm-results.model
        crf-words: crf-results.model
        tri-words: tri-results.model
        neural-words: neural.model
        neural-phones: neural-phones
  heard-dev:
    op: listen
    in: {ensemble: ensemble, data: $dev, feats: feats.dev, other-feats: neural.dev-feats}
  heard-test:
    op: listen
    in: {ensemble: ensemble, data: $test, feats: feats.test, other-feats: neural.test-feats}
