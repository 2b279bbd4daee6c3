"""One task's dev set: what each system made of it, and where its speakers and audio are."""

from collections.abc import Mapping
from functools import cached_property

from asrcrf.data.audio import Audio
from asrcrf.data.corpus import Utterance, load_audio
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.speakers import read_speakers
from asrcrf.metrics.score import AlignedPair
from asrcrf.pipeline.report.stored_run import StoredRun
from asrcrf.pipeline.summary import DEV, SystemSummary, Task

Alignments = dict[str, list[AlignedPair]]

_WITH_AUDIO = ("Corpus", "Recordings", "Transcripts")


class DevSet:
    """The analysis follows `leader`, and sets the task's other systems beside it."""

    def __init__(self, run: StoredRun, task: Task) -> None:
        assert task.leader
        self.run, self.task, self.leader = run, task, task.leader
        self.systems = [system for system in task.systems if DEV in system.rows]
        self.alignments = {system.name: self._aligned(system) for system in self.systems}
        self.leading = self.alignments[self.leader.name]

    @cached_property
    def speakers(self) -> Mapping[str, str]:
        """Empty if they are not known."""
        folders = self.run.sources(self.leader, *_WITH_AUDIO, "LatticeSet")
        tables = (read_speakers(folder) for folder in folders if folder.is_dir())
        return next((table for table in tables if table.keys() >= self.leading.keys()), {})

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
                if found.keys() >= self.leading.keys():
                    return found
        return {}

    def _aligned(self, system: SystemSummary) -> Alignments:
        """A classifier scores each segment alone, as UTTERANCE-NUMBER. They are joined again."""
        utterances: Alignments = {}
        for key, pairs in self.run.score(system, DEV).alignments():
            utterance = key.rpartition("-")[0] if system.is_classifier else key
            utterances.setdefault(utterance, []).extend(pairs)
        return utterances
