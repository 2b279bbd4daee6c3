"""Stages that train a chain CRF on CRF++ column files, and tag such files."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from asrcrf.data.columns import Columns, Row, read_columns, write_columns
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError, blaming
from asrcrf.models.chain.templates import Template, template_lines
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.settings import Optimizer, Restriction
from asrcrf.training.optimisers import Stop

log = logging.getLogger(__name__)


def train_chain(
    data: Columns,
    *,
    template: Annotated[Path, Option("CRF++ templates: U, B, and T for three labels")],
    l1: Annotated[float, Option("Weight of |w| in the loss", minimum=0)] = 0.0,
    l2: Annotated[float, Option("Weight of |w|^2; CRF++'s -c C is 1/(2C)", minimum=0)] = 0.5,
    optimizer: Annotated[Optimizer, Option("lbfgs becomes owlqn when l1 is set")] = "lbfgs",
    max_iterations: Annotated[int, Option("Iterations, or epochs of sgd", minimum=1)] = 200,
    transitions: Annotated[Restriction, Option("Which labels may follow which")] = "all",
    boundary_biases: Annotated[bool, Option("Learn weights for first and last labels")] = False,
    all_possible_states: Annotated[
        bool, Option("Pair each feature with all labels, not only those seen with it")
    ] = True,
    min_count: Annotated[int, Option("Drop features that occur less often", minimum=1)] = 1,
    seed: Annotated[int, Option("Seed of sgd's order", minimum=0)] = 0,
) -> ChainCRF:
    """Train a chain CRF on a CRF++ column file, whose last column is the label."""
    if data.width < 2:
        raise InputError("training needs lines of `TOKEN ... LABEL`, with spaces or tabs between")
    crf = ChainCRF(
        templates=read_templates(template, data.width - 1),
        l1=l1,
        l2=l2,
        optimizer=optimizer,
        max_iterations=max_iterations,
        transitions=transitions,
        boundary_biases=boundary_biases,
        all_possible_states=all_possible_states,
        min_count=min_count,
        random_state=seed,
    )
    crf.fit(data.sequences, [[row[-1] for row in rows] for rows in data.sequences])
    if crf.stop_reason_ == Stop.ITERATIONS:
        log.warning("training did not converge in %d iterations; raise max-iterations", crf.n_iter_)
    return crf


def read_templates(path: Path, observed: int) -> list[str]:
    templates = []
    for line in read_lines(path):
        for text in template_lines([line.text]):
            with blaming(f"{path}, line {line.number}"):
                Template.parse(text).require_columns(observed)
            templates.append(text)
    if not templates:
        raise InputError(f"{path} holds no templates; write one to a line, such as U00:%x[0,0]")
    return templates


def tag(
    model: ChainCRF,
    data: Columns,
    *,
    marginals: Annotated[bool, Option("Add a column with each label's probability")] = False,
) -> Columns:
    """Add the predicted label to each line of a CRF++ column file."""
    if model.templates is None:
        raise InputError("this model has no templates, so it cannot read columns; use train-chain")
    labellings = model.predict(data.sequences)
    added: list[list[Row]] = [[(str(label),) for label in labels] for labels in labellings]
    if marginals:
        column_of = {label: column for column, label in enumerate(model.classes_)}
        added = [
            [(str(label), f"{p[column_of[label]]:.6f}") for label, p in zip(*both, strict=True)]
            for both in zip(labellings, model.predict_proba(data.sequences), strict=True)
        ]
    return Columns(
        tuple(
            tuple(row + more for row, more in zip(*both, strict=True))
            for both in zip(data.sequences, added, strict=True)
        )
    )


def _show(columns: Columns) -> Iterator[str]:
    return columns.lines()


COLUMNS = Codec(load=read_columns, save=write_columns, show=_show)
CHAIN_CRF = Codec(load=ChainCRF.load, save=lambda path, crf: crf.save(path))
