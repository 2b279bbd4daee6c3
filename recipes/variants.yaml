# Variants of the CRF, each beside a plainer model with the same inputs. See docs/variants.md.
#     asrcrf run variants corpus=FOLDER

vars:
  corpus: {help: "as for `phones`; skip, tree and relational need words.ctm and lexicon.txt too"}

stages:
  data: {op: prepare-phones, with: {corpus: $corpus}}
  words: {op: prepare-word-marks, with: {corpus: $corpus}}
  feats: {use: groups/features, with: {train: data.train, dev: data.dev, test: data.test}}

  # The phone of each frame.
  frames-train: {op: frame-examples, in: {marks: data.train-marks, feats: feats.train}}
  frames-dev: {op: frame-examples, in: {marks: data.dev-marks, feats: feats.dev}}
  frames-test: {op: frame-examples, in: {marks: data.test-marks, feats: feats.test}}

  # Latent-dynamic: phones with learned sub-states. Kernel: phones straight from cepstra.
  chain:
    op: train-plain-chain
    in: {examples: frames-train}
    with: {max-iterations: 300}
  latent:
    op: train-latent-chain
    in: {examples: frames-train}
    with: {hidden-states: 4, optimizer: adam, learning-rate: 0.02, max-iterations: 8}
  kernel:
    op: train-kernel-chain
    in: {examples: frames-train}
    with: {l2: 0.01, max-iterations: 25}
  chain-results:
    use: groups/variant
    with: {model: chain, dev: frames-dev, test: frames-test, unit: frame, labeller: label-frames}
  latent-results:
    use: groups/variant
    with: {model: latent, dev: frames-dev, test: frames-test, unit: frame, labeller: label-frames}
  kernel-results:
    use: groups/variant
    with: {model: kernel, dev: frames-dev, test: frames-test, unit: frame, labeller: label-frames}

  # Factorial: the same, coupled to chains of attributes.
  attributes-train:
    op: frame-examples
    in: {marks: data.train-marks, feats: feats.train}
    with: {classes: [manner, height]}
  attributes-dev:
    op: frame-examples
    in: {marks: data.dev-marks, feats: feats.dev}
    with: {classes: [manner, height]}
  attributes-test:
    op: frame-examples
    in: {marks: data.test-marks, feats: feats.test}
    with: {classes: [manner, height]}
  factorial:
    op: train-variant
    in: {examples: attributes-train}
    with:
      shape: factorial
      optimizer: adam
      max-iterations: 8
      max-sweeps: 8
      sweep-tolerance: 0.01
  factorial-baseline:
    op: train-variant
    in: {examples: frames-train}
    with: {shape: factorial, optimizer: adam, max-iterations: 8}
  factorial-results:
    use: groups/variant
    with: {model: factorial, dev: attributes-dev, test: attributes-test, unit: frame}
  factorial-baseline-results:
    use: groups/variant
    with: {model: factorial-baseline, dev: frames-dev, test: frames-test, unit: frame}

  # Skip-chain: a word recogniser's errors, learnt from speakers that it was not trained on.
  lm: {op: estimate-lm, in: {transcripts: words.train, lexicon: words.lexicon}, with: {order: 2}}
  fold: {op: jackknife, in: {data: words.train, lexicon: words.lexicon, lm: lm}, with: {fold: 1}}
  folded: {use: groups/features, with: {train: fold.rest, dev: fold.held-out, test: data.test}}
  hmm: {op: train-hmm, in: {data: fold.rest, feats: folded.train, lexicon: words.lexicon}}
  errors-train:
    op: error-examples
    in: {model: hmm, lexicon: words.lexicon, lm: fold.lm, data: fold.held-out, feats: folded.dev}
  errors-dev:
    op: error-examples
    in: {model: hmm, lexicon: words.lexicon, lm: fold.lm, data: words.dev, feats: feats.dev}
  errors-test:
    op: error-examples
    in: {model: hmm, lexicon: words.lexicon, lm: fold.lm, data: words.test, feats: feats.test}
  skip:
    op: train-variant
    in: {examples: errors-train}
    with: {shape: skip}
  skip-baseline:
    op: train-variant
    in: {examples: errors-train}
    with: {shape: skip, without: [skip]}
  skip-results:
    use: groups/variant
    with: {model: skip, dev: errors-dev, test: errors-test, unit: mark}
  skip-baseline-results:
    use: groups/variant
    with: {model: skip-baseline, dev: errors-dev, test: errors-test, unit: mark}

  # Tree: a word, its syllables and their phones.
  trees-train:
    op: tree-examples
    in: {marks: data.train-marks, words: words.marks, feats: feats.train, vocabulary: words.train}
  trees-dev:
    op: tree-examples
    in: {marks: data.dev-marks, words: words.marks, feats: feats.dev, vocabulary: words.train}
  trees-test:
    op: tree-examples
    in: {marks: data.test-marks, words: words.marks, feats: feats.test, vocabulary: words.train}
  tree:
    op: train-variant
    in: {examples: trees-train}
    with: {shape: tree, optimizer: adam, max-iterations: 15}
  tree-baseline:
    op: train-variant
    in: {examples: trees-train}
    with:
      shape: tree
      optimizer: adam
      max-iterations: 15
      without: [word-syllable, syllable-phone]
  tree-results:
    use: groups/variant
    with: {model: tree, dev: trees-dev, test: trees-test, unit: node}
  tree-baseline-results:
    use: groups/variant
    with: {model: tree-baseline, dev: trees-dev, test: trees-test, unit: node}

  # Grid: the cells of a spectrogram in which speech is louder than added noise.
  masks-train: {op: mask-examples, in: {data: data.train}, with: {every: 10, piece: 100}}
  masks-dev: {op: mask-examples, in: {data: data.dev}}
  masks-test: {op: mask-examples, in: {data: data.test}}
  grid:
    op: train-variant
    in: {examples: masks-train}
    with:
      shape: grid
      optimizer: adam
      max-iterations: 4
      batch-size: 1
      schedule: flooding
      max-sweeps: 10
      sweep-tolerance: 0.01
  grid-baseline:
    op: train-variant
    in: {examples: masks-train}
    with: {shape: grid, without: [across, down]}
  grid-results:
    use: groups/variant
    with: {model: grid, dev: masks-dev, test: masks-test, unit: cell}
  grid-baseline-results:
    use: groups/variant
    with: {model: grid-baseline, dev: masks-dev, test: masks-test, unit: cell}

  # Relational: a speaker's phones, linked where the speaker says a word again.
  tokens-train:
    op: token-examples
    in: {marks: data.train-marks, words: words.marks, feats: feats.train, data: data.train}
  tokens-dev:
    op: token-examples
    in: {marks: data.dev-marks, words: words.marks, feats: feats.dev, data: data.dev}
  tokens-test:
    op: token-examples
    in: {marks: data.test-marks, words: words.marks, feats: feats.test, data: data.test}
  relational:
    op: train-variant
    in: {examples: tokens-train}
    with:
      shape: relational
      optimizer: adam
      max-iterations: 15
      batch-size: 1
      sweep-tolerance: 0.01
  relational-baseline:
    op: train-variant
    in: {examples: tokens-train}
    with:
      shape: relational
      optimizer: adam
      max-iterations: 15
      batch-size: 1
      without: [word+place]
  relational-results:
    use: groups/variant
    with: {model: relational, dev: tokens-dev, test: tokens-test, unit: segment}
  relational-baseline-results:
    use: groups/variant
    with: {model: relational-baseline, dev: tokens-dev, test: tokens-test, unit: segment}

systems:
  latent: latent-results
  latent-baseline: chain-results
  kernel: kernel-results
  kernel-baseline: chain-results
  factorial: factorial-results
  factorial-baseline: factorial-baseline-results
  skip: skip-results
  skip-baseline: skip-baseline-results
  tree: tree-results
  tree-baseline: tree-baseline-results
  grid: grid-results
  grid-baseline: grid-baseline-results
  relational: relational-results
  relational-baseline: relational-baseline-results
