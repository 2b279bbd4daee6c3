"""One task's dev set: what each system made of it, and where its speakers and audio are."""

from collections.abc import Mapping
from functools import cached_property

from asrcrf.data.audio import Audio
from asrcrf.data.corpus import Utterance, load_audio
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.speakers import read_speakers
from asrcrf.metrics.score import AlignedPair
from asrcrf.pipeline.report.stored_run import StoredRun
from asrcrf.pipeline.summary import DEV, Task

_WITH_AUDIO = ("Corpus", "Recordings", "Transcripts")


class DevSet:
    """The analysis follows `leader`, and sets the task's other systems beside it.

    `tokens` is by utterance, and `errors` by system and then by utterance.
    """

    def __init__(self, run: StoredRun, task: Task) -> None:
        assert task.leader
        self.run, self.task, self.leader = run, task, task.leader
        self.systems = [system for system in task.systems if DEV in system.rows]
        self.scores = {system.name: run.score(system, DEV) for system in self.systems}
        leading = self.scores[self.leader.name]
        # A classifier scores each segment as a line UTTERANCE-NUMBER. Others have one line each.
        self._lines: dict[str, list[int]] = {}
        for place, key in enumerate(leading.references):
            utterance = key.rpartition("-")[0] if self.leader.is_classifier else key
            self._lines.setdefault(utterance, []).append(place)
        self.tokens = self._by_utterance(leading.utterance_tokens.tolist())
        self.errors = {
            name: self._by_utterance(score.utterance_errors.tolist())
            for name, score in self.scores.items()
        }

    def alignment(self, system: str, key: str) -> list[AlignedPair]:
        lines = self.scores[system].alignments(self._lines[key])
        return [pair for _, pairs in lines for pair in pairs]

    @cached_property
    def speakers(self) -> Mapping[str, str]:
        """Empty if they are not known."""
        folders = self.run.sources(self.leader, *_WITH_AUDIO, "LatticeSet")
        tables = (read_speakers(folder) for folder in folders if folder.is_dir())
        return next((table for table in tables if table.keys() >= self.tokens.keys()), {})

    def audio(self, key: str) -> Audio | None:
        """None where the recipe had no audio."""
        if key not in self._utterances:
            return None
        return next(load_audio([self._utterances[key]], self.leader.channel))

    @cached_property
    def _utterances(self) -> dict[str, Utterance]:
        for folder in self.run.sources(self.leader, *_WITH_AUDIO):
            if (folder / "wav.scp").is_file():
                found = {each.id: each for each in read_data_dir(folder).utterances}
                if found.keys() >= self.tokens.keys():
                    return found
        return {}

    def _by_utterance(self, counts: list[int]) -> dict[str, int]:
        return {key: sum(counts[line] for line in lines) for key, lines in self._lines.items()}
