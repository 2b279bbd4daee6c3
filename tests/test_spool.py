"""Spools, and what becomes of their files."""

import errno
import os
import pickle
import tracemalloc

import numpy as np
import pytest

from asrcrf.data.archives import write_entries
from asrcrf.data.matrices import encode_array
from asrcrf.pipeline.workspace import Workspace
from asrcrf.spool import Spool, scratch_folder, scratch_space
from asrcrf.stages.kaldi_tables import ALIGNMENTS


@pytest.mark.parametrize("size", [0, 10, 100_000])
def test_a_spool_reads_as_a_list_does_and_leaves_no_file(tmp_path, size):
    items = [bytes([number]) * size for number in range(7)]
    with scratch_space(tmp_path):
        spool = Spool(iter(items))
        assert [*spool, spool[-2]] == [*items, items[-2]]
        for part in (slice(2, 5), slice(5, 2), slice(-3, 99), slice(7, None)):
            assert list(pickle.loads(pickle.dumps(spool[part]))) == items[part]
        assert len([*tmp_path.glob("*/*")]) == (size == 100_000)
        del spool
        assert not [*tmp_path.glob("*/*")]


def test_a_file_that_nfs_will_not_remove_fails_no_stage(tmp_path, monkeypatch):
    """NFS renames a removed file that is still mapped to .nfsNUMBER, which cannot be removed."""

    def unlink(path, *, unlink=os.unlink, **options):
        if ".nfs" in str(path):
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        unlink(path, **options)

    workspace = Workspace(tmp_path)
    with monkeypatch.context() as patch, workspace.opened([]):
        patch.setattr(os, "unlink", unlink)
        with workspace.temporary() as temporary, scratch_space(temporary):
            (busy := scratch_folder() / ".nfs01").touch()
    assert busy.exists()
    with workspace.opened([]):
        assert not busy.exists()


def test_kaldis_alignments_are_not_held(tmp_path):
    entries = [(f"u{number}", np.full(50_000, number, np.int32)) for number in range(100)]
    write_entries(f"ark:{tmp_path / 'ali'}", entries, encode_array)
    tracemalloc.start()
    alignments = ALIGNMENTS.load(tmp_path / "ali")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < (tmp_path / "ali").stat().st_size / 10
    np.testing.assert_equal([*alignments.ids.items()], entries)
