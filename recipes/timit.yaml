# Phone recognition and classification on TIMIT, by the standard protocol.
#     asrcrf run timit corpus=FOLDER [splits=FILE]

vars:
  corpus: {help: "the folder with TIMIT's TRAIN and TEST, or one above it"}
  splits: {default: "", help: "lines `SPEAKER train|dev|test`, in place of the standard split"}

stages:
  data: {op: prepare-timit, with: {corpus: $corpus, splits: $splits}}

base:
  use: groups/phone-recognition
  with:
    data: data
    fine-train: data.train-fine-marks
    fine-dev: data.dev-fine-marks
    # 48 phones are trained and 39 are scored. Silence counts, and no neighbours are merged.
    replace: [ao=aa, ax=ah, el=l, en=n, ix=ih, zh=sh, cl=sil, vcl=sil, epi=sil]
