import pytest

from asrcrf.data.syllables import syllabify
from asrcrf.errors import InputError
from asrcrf.metrics.score import score
from asrcrf.stages.acoustic import train_hmm
from asrcrf.stages.corpora import prepare_demo
from asrcrf.stages.decoding import tune
from asrcrf.stages.language import estimate_lm
from asrcrf.stages.timing import detect_words
from asrcrf.stages.two_pass import ensemble, jackknife, phone_detector, syllable_detector
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segmental.trainer import RescorerTrainer
from tests.toy_speech import LEXICON, SPELLINGS, toy_set


def test_a_syllable_takes_the_longest_onset_that_begins_a_word():
    words = [tuple(word) for word in ("ekstra", "strip", "atlas", "lo", "pst", "aorta")]
    cut = ["-".join(map("".join, parts)) for parts in syllabify(words, "aeiou").values()]
    assert cut == ["ek-stra", "strip", "at-las", "lo", "pst", "a-ort-a"]


def test_folds_part_the_speakers_and_their_lms_forget_the_held_out_text():
    demo = prepare_demo()
    bigram = estimate_lm(demo.train.transcripts, demo.lexicon, order=2)
    folds = [jackknife(demo.train, demo.lexicon, bigram, fold=number) for number in (1, 2, 3)]
    held_out = sorted(key for fold in folds for key in fold.held_out.speakers)
    assert held_out == sorted(demo.train.speakers)
    for rest, held, lm in folds:
        assert len(rest) + len(held) == len(demo.train)
        assert not set(rest.speakers.values()) & set(held.speakers.values())
        assert len(lm.ngrams[1].words) < len(bigram.ngrams[1].words)

    flat = estimate_lm(demo.train.transcripts, demo.lexicon, order=0)
    assert jackknife(demo.train, demo.lexicon, flat, fold=1).lm is flat
    with pytest.raises(InputError, match="no fold 4"):
        jackknife(demo.train, demo.lexicon, flat, fold=4)


def test_detectors_write_the_phones_and_syllables_that_were_spoken(tmp_path):
    data, feats, _ = toy_set(tmp_path, 80, 0, noise=0.3)
    hmm = train_hmm(data, feats, LEXICON, schedule=HmmSchedule(gaussians=15, rounds=3))
    syllables = detect_words(syllable_detector(hmm, data, LEXICON, vowels=("a",)), feats)
    said = {key: ["_".join(SPELLINGS[word][0]) for word in data[key]] for key in data}
    assert score(said, {key: [t.label for t in syllables[key]] for key in data}).rate < 5

    phones = detect_words(phone_detector(hmm), feats)
    said = {key: [phone for word in data[key] for phone in SPELLINGS[word][0]] for key in data}
    heard = {key: [t.label for t in phones[key] if t.label != "SIL"] for key in data}
    assert score(said, heard).rate < 8  # A phone said twice running is heard once.


def test_a_flat_lm_in_bigram_form_teaches_no_word_sequences(tmp_path):
    data, feats, _ = toy_set(tmp_path, 40, 0, noise=1.5)
    hmm = train_hmm(data, feats, LEXICON, schedule=HmmSchedule(gaussians=15, rounds=3))
    flat = estimate_ngram([[]], 2, SPELLINGS)
    assert (flat.order, len(flat.ngrams[1].words)) == (2, 1)
    first_pass = tune(hmm, data, feats, LEXICON, flat)
    evidence = ensemble(first_pass, {"phones": phone_detector(hmm)}).listen(
        [feats] * 2, feats.shards, {}
    )
    for lm, learns in [(flat, False), (estimate_ngram(data.values(), 2), True)]:
        families = RescorerTrainer(data, LEXICON, lm).train(evidence).features.families
        assert {"lm-arcs" in families, "transcript-lm" in families} == {learns}
