"""Checkpoints for a subcommand, so that the same command resumes an interrupted training."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

from asrcrf.data.shards import Features
from asrcrf.pipeline.digests import Digests, digest_of
from asrcrf.spool import scratch_folder
from asrcrf.stages.artifacts import codec_of
from asrcrf.stages.declaration import Stage
from asrcrf.training import checkpoints


def checkpoints_beside(
    temporary: Path,
    stage: Stage,
    inputs: Mapping[str, Mapping[str, Any]],
    values: Mapping[str, Any],
) -> AbstractContextManager[None]:
    """Inputs count by what was read, since they may have come through a specifier or a pipe."""
    digests = Digests({}, temporary.parent)

    def input_digest(kind: str, artifact: Any) -> str:
        if isinstance(artifact, Features):
            return digests.of_path(artifact.folder)
        codec_of(kind).save(copy := scratch_folder() / "input", artifact)
        return digests.of_path(copy)

    @cache
    def key() -> str:
        # Late, since only a stage that trains asks for the key.
        from asrcrf.pipeline.cache import code_digest, option_digest

        options = {name: option_digest(digests, value) for name, value in values.items()}
        contents = {
            name: [input_digest(stage.inputs[name].kind, each) for each in artifacts.values()]
            for name, artifacts in inputs.items()
        }
        return digest_of([stage.op, code_digest(digests, stage), options, contents])

    return checkpoints.kept_in(temporary.with_name("checkpoints"), key)
