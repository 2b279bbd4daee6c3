import json
import logging
from dataclasses import replace

import numpy as np
import pytest

from asrcrf import Evidence, InputError, RescorerTrainer, load_rescorer, save_rescorer
from asrcrf.data.ctm import Token
from asrcrf.data.lattice_assembly import concatenate
from asrcrf.data.nbest import nbest_lattices
from asrcrf.models.segmental.explanations import explain
from asrcrf.parallel import threads
from asrcrf.search.lattice.best import best_paths, best_words
from asrcrf.search.lattice.oracle import oracle_paths
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segmental.language import LanguageModels, is_made_from
from tests.segmental.toy_lattices import LEXICON, WORDS, errors, lattices_of, tokens_at


def changed(trainer, **settings):
    return replace(trainer, settings=replace(trainer.settings, **settings))


def lm_of(evidence, text, order=2):
    return estimate_ngram([text[key] for key in evidence.lattices.ids], order, WORDS[1:])


def test_a_good_stream_removes_most_errors_on_new_speakers(model, sets, text):
    test = sets["test"][0]
    before = errors(text, best_words(test.lattices, model.features.first_pass))
    assert before >= 12
    assert errors(text, model.rescore(test)) <= before / 4


def test_a_word_unseen_in_training_can_win(trainer, train, dev, text):
    arcs = [("<eps>", 0, 10, 1.0), ("mess", 10, 40, 22.0), ("cat", 10, 40, 20.0)]
    new = Evidence(lattices_of({"u": arcs}), {"phones": {"u": tokens_at(m=15, eh=25, s=35)}})
    for lm in (None, lm_of(train, text)):
        model = replace(trainer, lm=lm).train(train, dev)
        assert not any("mess" in name for name in model.weights)
        assert model.rescore(new) == {"u": ("mess",)}


def test_word_sequences_get_weights_only_beside_an_lm_that_has_some(trainer, train, dev, text):
    def kinds(order):
        lm = lm_of(train, text, order) if order else None
        weights = replace(trainer, lm=lm).train(train, dev).weights
        return {name.split()[0] for name in weights} & {"lm", "lm-arc", "transcript-lm"}

    assert [kinds(0), kinds(1), kinds(2)] == [set(), {"lm"}, {"lm", "lm-arc", "transcript-lm"}]


def test_an_lm_made_from_the_training_text_is_not_trusted_for_that(trainer, train, dev, text):
    """The toy sentences are random, so a trigram only seems to know anything."""
    lm, sentences = lm_of(train, text, 3), [text[key] for key in train.lattices.ids]
    assert is_made_from(lm, sentences)
    assert not is_made_from(lm_of(dev, text), sentences)
    alone = changed(trainer, without=("existence", "expectation", "levenshtein", "transcript-lm"))
    weights = changed(replace(alone, lm=lm), recalibrate=False).train(train, dev).weights
    assert weights["lm"] < 0.5


def test_a_jackknifed_lm_has_not_seen_its_fold():
    models = LanguageModels({}, {"lm": 2}, {"a": ["x", "y"], "b": ["y", "y"]}, ["x", "y"])
    assert is_made_from(models.final()["lm"].model, models.text.values())
    assert not is_made_from(models.without(["a"])["lm"].model, models.text.values())


def test_l1_zeroes_most_weights(trainer, model, train, dev, text):
    sparse = changed(trainer, l1=(1.0,), l2=(0.0,)).train(train, dev)
    assert len(sparse.weights) < len(model.weights) / 10
    assert errors(text, sparse.rescore(dev)) <= errors(text, model.rescore(dev)) + 2


def test_dev_rejects_a_ruinous_penalty(trainer, train, dev, text):
    def dev_errors(*l1):
        return errors(text, changed(trainer, l1=l1).train(train, dev).rescore(dev))

    assert dev_errors(1e5, 0.0) <= dev_errors(0.0) + 1 < dev_errors(1e5)


def test_cross_validation_never_reads_the_transcripts_that_it_reports(trainer, train, text):
    """Not even to choose a penalty: spoiling one speaker's text leaves that speaker's words."""
    own = [key for key in train.lattices.ids if key.startswith("t0")]
    trainer = changed(trainer, l2=(300.0, 3.0, 0.01), without=("levenshtein", "expectation"))
    spoiled = replace(trainer, text=text | dict.fromkeys(own, ("key", "key")))
    clean, dirty = trainer.cross_validate(train), spoiled.cross_validate(train)
    assert [clean[key] for key in own] == [dirty[key] for key in own]
    assert clean != dirty


def test_folds_keep_speakers_whole(train):
    assert [{key[:2] for key in fold} for fold in train.folds(3)] == [{"t0", "t3"}, {"t1"}, {"t2"}]
    one_speaker = replace(train, speakers=dict.fromkeys(train.lattices.ids, "x"))
    assert [len(fold) for fold in one_speaker.folds(3)] == [20, 20, 20]


def test_threads_change_nothing(trainer, model, train, dev):
    with threads(3):
        assert trainer.train(train, dev).weights == model.weights


def test_absent_references_and_empty_lattices_are_counted(trainer, train, dev, text, caplog):
    first = train.lattices.ids[0]
    lattices = concatenate([train.lattices, lattices_of({"t9-empty": []})])
    trainer = replace(trainer, text=text | {first: ("mess",), "t9-empty": ("cat",)})
    with caplog.at_level(logging.INFO):
        model = trainer.train(replace(train, lattices=lattices), dev)
    assert "2 of 61 training lattices lack their reference" in caplog.text
    assert f"they are: {first} t9-empty" in caplog.text
    for decoder in ("best-path", "mbr"):
        empty = replace(train, lattices=lattices_of({"u": []}))
        assert replace(model, decoder=decoder).rescore(empty) == {"u": ()}


def test_nbest_lists_with_no_times_are_rescored_by_their_words():
    lists = {
        f"s{n}-u-{rank}": words
        for n in range(8)
        for rank, words in enumerate([("cat", "the"), ("the", "cat")], 1)
    }
    evidence = Evidence(nbest_lattices(lists, None, None))
    text = dict.fromkeys(evidence.lattices.ids, ("the", "cat"))
    lm = estimate_ngram([("the", "cat"), ("the", "mat")], 2)
    assert RescorerTrainer(text, LEXICON, lm).train(evidence).rescore(evidence) == text


def test_a_saved_model_scores_as_it_did(trainer, train, dev, text, tmp_path):
    lms = {"lm": lm_of(train, text), "old_lm": lm_of(dev, text, 1)}
    model = replace(trainer, **lms).train(train, dev)
    save_rescorer(tmp_path / "here", model)
    loaded = load_rescorer((tmp_path / "here").rename(tmp_path / "there"))
    before, after = (concatenate(one.lattices(dev)) for one in (model, loaded))
    np.testing.assert_allclose(after.arc_graph, before.arc_graph, atol=1e-4)  # ARPA's digits.
    assert best_words(after) == loaded.rescore(dev) == model.rescore(dev)


@pytest.mark.parametrize(
    "damage", [{"order": 10**9}, {"lms": ["../x"]}, {"features": ["word"]}, {"durations": 3}]
)
def test_a_damaged_model_is_refused(model, tmp_path, damage):
    save_rescorer(tmp_path, model)
    path = tmp_path / "rescorer.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(InputError, match="damaged"):
        load_rescorer(tmp_path)


def test_a_users_feature_is_one_function(trainer, train, dev, text, tmp_path):
    def cheat(segment):
        place = round((segment.start - 0.1) / 0.3, 2)
        return (place, segment.word) in enumerate(text[segment.utterance])

    train, dev = Evidence(train.lattices), Evidence(dev.lattices)
    save_rescorer(tmp_path, replace(trainer, functions=[cheat]).train(train, dev))
    assert errors(text, load_rescorer(tmp_path, [cheat]).rescore(dev)) == 0
    assert errors(text, trainer.train(train, dev).rescore(dev)) > 5
    with pytest.raises(InputError, match=r"Python features \[cheat\]"):
        load_rescorer(tmp_path)


def test_explanations_add_up_to_the_difference_of_the_paths(model, dev):
    scored = concatenate(model.lattices(dev))
    rivals = best_words(dev.lattices, model.features.first_pass)
    leads = best_paths(scored).score - oracle_paths(scored, rivals)[0].score
    contests = list(explain(model, dev))
    found = [sum(one.lead for one in contests if one.utterance == key) for key in scored.ids]
    np.testing.assert_allclose(found, leads, atol=1e-4)  # Lattices hold float32.
    assert all(one.winner != one.loser for one in contests)
    by_phones = [
        part for one in contests for name, part in one.reasons.items() if "phones:" in name
    ]
    assert sum(by_phones) > leads.sum() / 2


def relabelled(evidence, label):
    phones = evidence.streams["phones"]
    return {key: [token._replace(label=label) for token in phones[key]] for key in phones}


def retimed(evidence, change):
    phones = evidence.streams["phones"]
    return {
        key: [Token(change(t.start), t.duration, t.label) for t in phones[key]] for key in phones
    }


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda e: {f"x{key}": row for key, row in e.streams["phones"].items()},
            "ids look like xd",
        ),
        (lambda e: dict(list(e.streams["phones"].items())[:12]), "nothing for 12 of 24"),
        (lambda e: {}, "it is empty"),
        (lambda e: retimed(e, lambda start: 100 * start), "run past"),
        (lambda e: retimed(e, lambda start: 3 * start), "frame shift"),
        (lambda e: retimed(e, lambda start: start / 30), "far short"),
        (lambda e: e.streams["phones"] | {"d0-000": [Token(1e300, 1, "k")]}, "d0-000"),
        (lambda e: relabelled(e, "zz"), "units such as zz"),
    ],
)
def test_a_stream_that_does_not_fit_is_refused(trainer, model, train, dev, spoil, message):
    bad = replace(dev, streams={"phones": spoil(dev)})
    for action in (model.rescore, lambda evidence: trainer.train(train, evidence)):
        with pytest.raises(InputError, match=rf"(?s)stream phones.*{message}"):
            action(bad)


def test_one_utterance_with_no_detections_is_only_named(model, dev, caplog):
    phones = {key: row for key, row in dev.streams["phones"].items() if key != "d1-001"}
    assert len(model.rescore(replace(dev, streams={"phones": phones}))) == 24
    assert "d1-001" in caplog.text


def test_other_inputs_that_do_not_fit_are_refused(trainer, model, train, dev, text):
    unaligned = replace(dev, lattices=replace(dev.lattices, word_aligned=False))
    gibberish = replace(trainer, text=dict.fromkeys(text, ("x", "y")))
    for action, message in [
        (lambda: model.rescore(Evidence(dev.lattices)), r"takes the streams \[phones\]"),
        (lambda: model.rescore(unaligned), "not word-aligned"),
        (lambda: trainer.train(train, train), "in train and dev"),
        (lambda: replace(trainer, text={}).train(train), "60 lattices have no transcript"),
        (lambda: gibberish.train(train), "belong to these lattices"),
        (lambda: trainer.cross_validate(train.select(["t0-000"])), "at least two"),
        (lambda: changed(trainer, l2=()), "at least one value"),
    ]:
        with pytest.raises(InputError, match=message):
            action()
