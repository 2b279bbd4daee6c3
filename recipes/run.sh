#!/usr/bin/env bash
# AN4 from audio to word error rates, one command at a time, in the style of a Kaldi recipe.
#
# usage: run.sh [--stage N] [--stop-stage N] [--corpus FOLDER] [--dir FOLDER] [--nj N]
#
#   --stage, --stop-stage  the first and the last stage to run: 0 data, 1 features, 2 mono,
#                          3 tri, 4 tri-hcrf, 5 files for Kaldi
#   --corpus               AN4's folder; without one it is downloaded
#   --dir                  where conf/, data/, mfcc/ and exp/ go (default: here)
#   --nj                   threads (default: one for each core)

set -euo pipefail

stage=0 stop_stage=99 corpus= dir=. nj=

usage() { sed -n '4,/^$/s/^# \{0,1\}//p' "$0"; }
refuse() { echo "$0: $1" >&2; usage >&2; exit 2; }

while (($#)); do
  case $1 in
    -h | --help) usage; exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --stage | --stop-stage | --stop_stage | --corpus | --dir | --nj)
      (($# > 1)) || refuse "$1 needs a value"
      name=${1#--}
      printf -v "${name/-/_}" %s "$2"
      shift 2 ;;
    *) refuse "unknown option $1" ;;
  esac
done
for number in "$stage" "$stop_stage" "${nj:-1}"; do
  [[ $number =~ ^(0|[1-9][0-9]*)$ ]] || refuse "expected a whole number, not '$number'"
done
[[ -z $corpus || $corpus == /* ]] || corpus=$PWD/$corpus
mkdir -p "$dir"
cd "$dir"

asrcrf() { command asrcrf "$@" ${nj:+"--jobs=$nj"}; }
wanted() { ((stage <= $1 && $1 <= stop_stage)) && echo "$0: stage $1, $2" >&2; }

lexicon=--lexicon=data/lexicon
scoring=--replace=OH=O # The two words sound the same.

# Make the graph of exp/NAME/model, tune it on dev, and score dev and test.
evaluate() {
  local exp=exp/$1 set
  asrcrf tune $scoring $lexicon --lm=data/lm "$exp/model" ark:data/dev/text mfcc/dev "$exp/graph"
  for set in dev test; do
    # No pipe: if decoding were killed, its half would be scored and stored.
    asrcrf decode "$exp/graph" mfcc/$set "ark,t:$exp/hyp_$set"
    asrcrf score $scoring ark:data/$set/text "ark:$exp/hyp_$set" "ark,t:$exp/wer_$set"
  done
}

if wanted 0 "data directories, lexicon and LM"; then
  asrcrf prepare-an4 ${corpus:+"--corpus=$corpus"} data
fi

if wanted 1 "features"; then
  mkdir -p conf
  [[ -s conf/mfcc.conf ]] || echo --use-energy=false >conf/mfcc.conf
  # A folder records how its features were made, so the models trained on it can take audio.
  for set in train dev test; do
    asrcrf mfcc --config=conf/mfcc.conf scp:data/$set/wav.scp mfcc/raw_$set
  done
  asrcrf normalise --data=data/train mfcc/raw_train mfcc/train
  for set in dev test; do
    asrcrf normalise --data=data/$set --like=mfcc/train mfcc/raw_$set mfcc/$set
  done
  # The training speech again, as if from longer and shorter vocal tracts.
  for warp in 0.92 1.08; do
    asrcrf mfcc --config=conf/mfcc.conf --vtln-warp=$warp scp:data/train/wav.scp mfcc/raw_$warp
    asrcrf normalise --data=data/train --like=mfcc/train mfcc/raw_$warp mfcc/train_$warp
  done
fi

if wanted 2 "monophone HMM"; then
  asrcrf train-hmm $lexicon ark:data/train/text mfcc/train exp/mono/model
  evaluate mono
fi

if wanted 3 "triphones, with LDA, MLLT and speaker-adaptive training"; then
  asrcrf train-tri $lexicon exp/mono/model ark:data/train/text mfcc/train exp/tri/model
  evaluate tri
fi

if wanted 4 "hidden CRF, started from the triphones"; then
  asrcrf train-hcrf --epochs=4 $lexicon --perturbed=mfcc/train_0.92 --perturbed=mfcc/train_1.08 \
    exp/tri/model ark:data/train/text mfcc/train exp/tri-hcrf/model
  evaluate tri-hcrf
fi

if wanted 5 "features and lattices that Kaldi's programs read"; then
  mkdir -p exp/kaldi
  asrcrf copy-feats --compress=true mfcc/raw_test ark,scp:exp/kaldi/feats.ark,exp/kaldi/feats.scp
  asrcrf compute-cmvn-stats --spk2utt=ark:data/test/spk2utt scp:exp/kaldi/feats.scp \
    ark,scp:exp/kaldi/cmvn.ark,exp/kaldi/cmvn.scp
  asrcrf decode-lattices --write-words=exp/kaldi/words.txt exp/tri-hcrf/graph mfcc/test \
    "ark:| gzip -c > exp/kaldi/lat.1.gz"
fi

for result in exp/*/wer_*; do
  [[ ! -f $result ]] || echo "$(head -n 1 "$result") $result"
done
