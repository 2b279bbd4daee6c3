import numpy as np

from asrcrf.search.beam import best_path
from asrcrf.search.graph import expand
from asrcrf.search.phone_bigram import phone_loop
from asrcrf.training.biphones import Biphones
from asrcrf.training.segments import Segments


def said(*strings):
    return [Segments(tuple(text), 3 * np.arange(len(text) + 1)) for text in strings]


def test_common_pairs_get_their_own_hmm_and_rare_ones_share_one():
    biphones = Biphones.count(said(*["ab"] * 5, *["ac"] * 4, "aa", "ad"), fewest=3)
    before_a, before_b, before_c, before_d, at_end = biphones.model[0]
    assert before_a == before_d == at_end
    assert len({before_a, before_b, before_c}) == 3


def test_the_context_free_hmm_is_never_left_without_speech():
    biphones = Biphones.count(said(*["ab"] * 5, *["ac"] * 4), fewest=3)
    before_a, before_b, before_c, _ = biphones.model[0]
    assert before_a == before_c != before_b
    columns = np.concatenate([biphones.even_columns(each) for each in said("ab", "ac")])
    assert set(columns) == set(range(biphones.hmms.columns))


def test_a_biphone_leads_only_to_the_phone_that_it_names():
    biphones = Biphones.count(said(*["ab", "ac", "aa"] * 2), fewest=2)
    graph = expand(phone_loop(3), biphones.hmms)
    a_before_b, a_before_c = (biphones.even_columns(each) for each in said("ab", "ac"))

    def is_possible(columns):
        scores = np.where(np.arange(biphones.hmms.columns) == columns[:, None], 0, -np.inf)
        return best_path(graph, np.zeros(len(graph.arcs)), scores).complete

    assert is_possible(a_before_b)
    assert is_possible(a_before_c)
    assert not is_possible(np.append(a_before_b[:3], a_before_c[3:]))
