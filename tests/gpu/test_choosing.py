import os
import subprocess
import sys

import pytest
import torch

from asrcrf.data.tables import write_table

STAGES = """stages:
  hmm: {op: train-hmm, in: {data: ./text, feats: FEATS}, with: {states: 1, gaussians: 9, rounds: 3}}
  tuned: {op: tune, in: {model: hmm, data: ./text, feats: FEATS}}
  heard: {op: decode, in: {recognizer: tuned, feats: FEATS}}
"""
RUN = "run", "recipe.yaml", "--out=exp"


@pytest.fixture(autouse=True)
def recipe(dev, tmp_path):
    write_table(tmp_path / "text", dev.phones)
    (tmp_path / "recipe.yaml").write_text(STAGES.replace("FEATS", str(dev.feats.folder)))


@pytest.mark.parametrize(("built", "cause"), [(False, "without CUDA"), (True, "nvidia-smi")])
def test_without_a_gpu_nothing_runs(built, cause, asrcrf, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    error = asrcrf(*RUN, "device=cuda", status=1).err
    assert "needs an NVIDIA GPU" in error and cause in error
    assert not (tmp_path / "exp").exists()


def test_a_stage_takes_the_device_as_an_option(asrcrf, stand_in, dev):
    with stand_in() as calls:
        asrcrf(
            "train-hmm",
            "--device=cuda",
            "--states=1",
            "--rounds=3",
            "text",
            dev.feats.folder,
            "hmm",
        )
    assert calls["logsumexp"]


def test_an_unknown_device_is_bad_usage(asrcrf):
    assert "unknown device 'tpu'" in asrcrf(*RUN, "device=tpu", status=2).err


def test_a_recipe_uses_the_device_and_the_cpu_reuses_its_results(asrcrf, stand_in):
    with stand_in() as calls:
        asrcrf(*RUN, "device=cuda")
    assert calls["logsumexp"]
    assert asrcrf(*RUN).err.count("reused") == 3


def test_gaussians_on_the_cpu_never_import_torch(tmp_path):
    code = (
        "import sys; from asrcrf.cli import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, *RUN, "device=cpu"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["0", "False"], done.stderr
