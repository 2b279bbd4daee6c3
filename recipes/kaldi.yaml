# A hidden CRF from a GMM-HMM that Kaldi trained:
#     asrcrf run kaldi exp=exp/tri1 train=data/train dev=data/dev lexicon=data/dict/lexicon.txt

vars:
  exp: {help: Kaldi's folder with final.mdl and tree}
  train: {help: a Kaldi data directory to train on}
  dev: {help: a Kaldi data directory to tune on}
  test: {default: "", help: a Kaldi data directory to score}
  lexicon: {help: "a file of words and their phones, without _B, _E, _I or _S"}
  lm: {default: ngram, help: an ARPA file; without one the stage `ngram` estimates it}
  lang: {default: "", help: "the lang folder, if not data/lang beside exp"}
  feature-config: {default: "", help: "mfcc.conf, plp.conf or fbank.conf, if not in conf beside exp"}
  oov: {default: "", help: "a word of the lexicon, such as <UNK>, for unknown words in train"}
  replace: {default: "", help: "rules OLD=NEW, applied to both sides before scoring"}
  ignore: {default: "", help: "words that are not scored, such as <UNK>"}
  epochs: {default: "6", help: passes over the speech; monophones gain from 12}
  keep-transitions: {default: "false", help: true suits a graph that Kaldi has made already}
  scale-on: {default: gaussians, help: states keeps Kaldi's usual acoustic scale}

stages:
  hmm:
    op: import-kaldi
    in: {exp: $exp}
    with: {lang: $lang, feature-config: $feature-config}
  ngram: {op: estimate-lm, in: {transcripts: $train, lexicon: $lexicon}}
  checked:
    op: prepare-words
    in: {train: $train, dev: $dev, lexicon: $lexicon, lm: $lm}
    with: {oov: $oov}
  checked-test:
    op: prepare-test
    in: {data: $test, like: checked.train, lexicon: $lexicon}
    if: $test
  feats:
    use: groups/model-features
    with: {model: hmm, train: checked.train, dev: checked.dev, test: checked-test}

  hcrf:
    op: train-hcrf
    in:
      init: hmm
      data: checked.train
      feats: feats.train
      lexicon: $lexicon
      perturbed: [feats.low, feats.high]
    with: {epochs: $epochs, keep-transitions: $keep-transitions, scale-on: $scale-on}

  hmm-results:
    use: groups/evaluate
    with: {model: hmm, feats: feats, dev: checked.dev, test: checked-test}
  hcrf-results:
    use: groups/evaluate
    with: {model: hcrf, feats: feats, dev: checked.dev, test: checked-test}

systems:
  hmm: hmm-results
  hcrf: hcrf-results
