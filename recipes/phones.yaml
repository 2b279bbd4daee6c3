# Phone recognition and classification on audio in LibriSpeech's layout, with a phones.ctm.
#     asrcrf run phones corpus=FOLDER

vars:
  corpus: {help: "the folder with train, dev, test and phones.ctm"}

stages:
  data: {op: prepare-phones, with: {corpus: $corpus}}

base:
  use: groups/phone-recognition
  with: {data: data, ignore: [SIL]}
