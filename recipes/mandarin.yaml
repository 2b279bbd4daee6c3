# Mandarin's initials and finals, on a corpus in AISHELL-1's layout. Tones are not scored.
#     asrcrf run mandarin corpus=FOLDER [detectors=hmm] [pitch=false]

vars:
  corpus: {help: the folder with AISHELL-1's wav and transcript}
  detectors: {default: mlp, choices: [mlp, hmm], help: what the CRF observes}
  pitch: {default: "true", choices: ["true", "false"], help: whether the MLPs hear pitch}
  templates: {default: "", help: "CRF++ templates of your own, for detectors=hmm"}

stages:
  data: {op: prepare-aishell, with: {corpus: $corpus}}
  feats:
    use: groups/features
    with: {train: data.train, dev: data.dev, test: data.test}
  mlp-feats:
    use: groups/features
    with:
      train: data.train
      dev: data.dev
      test: data.test
      preset:
        $pitch: {"true": mfcc-pitch, "false": mfcc}

  hmm: {op: train-hmm, in: {data: data.train, feats: feats.train}, with: {silence: sil}}
  marks: {op: align-phones, in: {model: hmm, data: data.train, feats: feats.train}}

  # detectors=mlp
  mlps:
    op: train-detectors
    in: {marks: marks, feats: mlp-feats.train, perturbed: [mlp-feats.low, mlp-feats.high]}
    with: {attributes: mandarin, epochs: 6}
  frame-crf:
    op: train-frame-crf
    in: {detectors: mlps, marks: marks, feats: mlp-feats.train, like: hmm}

  # detectors=hmm
  manner:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: manner}
  place:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: place}
  voicing:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: voicing}
  aspiration:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: aspiration}
  medial:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: medial}
  height:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: height}
  frontness:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: frontness}
  rounding:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: rounding}
  coda:
    op: train-hmm-detector
    in: {marks: marks, feats: feats.train}
    with: {attributes: mandarin, attribute: coda}
  template-crf:
    op: train-template-crf
    in:
      detectors: [manner, place, voicing, aspiration, medial, height, frontness, rounding, coda]
      marks: marks
      feats: feats.train
    with: {templates: $templates}

  hmm-results:
    use: groups/evaluate
    with: {model: hmm, feats: feats, dev: data.dev, test: data.test, ignore: [sil], unit: phone}
  crf-results:
    use: groups/evaluate
    with:
      model:
        $detectors: {mlp: frame-crf, hmm: template-crf}
      feats:
        $detectors: {mlp: mlp-feats, hmm: feats}
      dev: data.dev
      test: data.test
      ignore: [sil]
      unit: phone

systems:
  hmm: hmm-results
  crf: crf-results
