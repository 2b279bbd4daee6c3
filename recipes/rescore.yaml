# Rescore any recogniser's lattices with a semi-Markov CRF:
#     asrcrf run rescore lattices=FOLDER text=text lexicon=lexicon.txt [lm=lm.arpa]

vars:
  lattices: {help: "a folder of lattices for dev, and perhaps for train and test"}
  text: {help: "`ID WORD...` lines for all the sets"}
  lexicon: {help: a file of words and their phones}
  lm: {default: "", help: an ARPA file; without one no weights for word sequences are learned}
  old_lm: {default: "", help: the ARPA file that made the lattices}
  streams: {default: "", help: "more streams: files [SET.]NAME.ctm, or folders of them"}
  skip: {default: "", help: names of streams to leave out}
  frame_shift: {default: "", help: seconds per frame of Kaldi's lattices}
  words: {default: "", help: "Kaldi's words.txt, if it is not near the lattices"}
  utt2spk: {default: "", help: "`ID SPEAKER` lines; by default an id begins with its speaker"}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}
  ignore: {default: "", help: "words that are not scored, such as <UNK> or !SIL"}
  families: {default: false, help: tabulate what each feature family is worth on dev}

stages:
  sets:
    op: prepare-lattices
    in: {folder: $lattices, text: $text, speakers: $utt2spk}
    with: {streams: $streams, skip: $skip, frame-shift: $frame_shift, words: $words}

  baseline:
    op: first-pass
    in: {dev: sets.dev, test: sets.test, lexicon: $lexicon}
    with: &scoring {replace: $replace, ignore: $ignore}
  scrf:
    op: train-on-sets
    in: &training {train: sets.train, dev: sets.dev, lexicon: $lexicon, lm: $lm, old-lm: $old_lm}
    with: *scoring
  rescored: {op: rescore-set, in: {model: scrf.model, lattices: sets.test}}

  baseline-dev: {op: score, in: {ref: sets.dev-text, hyp: baseline.dev}, with: *scoring}
  baseline-test: {op: score, in: {ref: sets.test-text, hyp: baseline.test}, with: *scoring}
  scrf-dev: {op: score, in: {ref: sets.dev-text, hyp: scrf.dev}, with: *scoring}
  scrf-test: {op: score, in: {ref: sets.test-text, hyp: rescored}, with: *scoring}

  weights: {op: scrf-weights, in: {model: scrf.model}}
  families: {op: scrf-families, in: *training, with: *scoring, if: $families}

systems:
  baseline: {model: baseline.model, dev: baseline-dev, test: baseline-test}
  scrf: {model: scrf.model, dev: scrf-dev, test: scrf-test}

outputs: {weights: weights, families: families}
