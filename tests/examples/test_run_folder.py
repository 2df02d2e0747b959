"""A run's folder that is full, read-only, in use, or has lost a file."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from hypermath.examples.common.cli import InputError
from hypermath.examples.common.run import Run
from hypermath.examples.link_prediction.main import main
from hypermath.examples.link_prediction.models import Encoder


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ring.csv").write_text("".join(f"p{i},p{(i + 1) % 40}\n" for i in range(40)))
    flags = ["ring.csv", "--epochs", "1", "--manifold", "euclidean", "--out", "out"]
    return lambda *more: main([*flags, *more])


def forbid_training(monkeypatch):
    monkeypatch.setattr(Encoder, "loss", lambda *_: pytest.fail("it trained"))


def unlist_outputs():
    checkpoint = torch.load("out/checkpoint.pt", weights_only=True)
    del checkpoint["outputs"]
    torch.save(checkpoint, "out/checkpoint.pt")


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize(
    ("name", "content"), [("embeddings.npy", None), ("links.csv", ""), ("metrics.json", '{"auc')]
)
def test_a_lost_output_is_written_again(run, monkeypatch, capsys, name, content, older):
    auc, embeddings = run()["auc"], Path("out/embeddings.npy").read_bytes()
    forbid_training(monkeypatch)
    if older:
        unlist_outputs()
    assert run()["auc"] == auc and "already complete" in capsys.readouterr().out
    Path("out", name).unlink()
    if content is not None:
        Path("out", name).write_text(content)
    assert run()["auc"] == auc and "already complete" not in capsys.readouterr().out
    assert Path("out/embeddings.npy").read_bytes() == embeddings
    assert Path("out", name).stat().st_size > 20


def test_an_output_that_the_run_never_wrote_is_not_missed(run, monkeypatch, capsys):
    monkeypatch.setitem(main.__globals__, "_FILES", ("embeddings.npy", "labels.npy"))
    assert run() == run() and "already complete" in capsys.readouterr().out


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_read_only_or_full_folder_is_named_before_training(run, monkeypatch):
    forbid_training(monkeypatch)
    usage = shutil.disk_usage(".")._replace(free=100)
    for module, name, stand_in, message in (
        (tempfile, "TemporaryFile", failing(errno.EROFS), "Read-only.*--out"),
        (shutil, "disk_usage", lambda _: usage, "100 bytes free"),
    ):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=message):
            patch.setattr(module, name, stand_in)
            run()
    assert not Path("out").exists()


def test_a_disk_that_fills_keeps_the_checkpoint(run, monkeypatch):
    auc = run()["auc"]
    Path("out/links.csv").unlink()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", failing(errno.ENOSPC))
        run()
    forbid_training(monkeypatch)
    assert run()["auc"] == auc


@pytest.mark.parametrize("moment", ["started", "finish"])
def test_a_second_run_is_refused_until_the_first_has_ended(run, monkeypatch, moment):
    step = getattr(Run, moment)

    def meet_another(*arguments):
        monkeypatch.setattr(Run, moment, step)
        with pytest.raises(InputError, match="another run is writing to out"):
            run("--seed", "1", "--overwrite")
        return step(*arguments)

    monkeypatch.setattr(Run, moment, meet_another)
    assert run() == run() and getattr(Run, moment) is step
    run("--seed", "1", "--overwrite")


def test_a_run_that_starts_slowly_spares_one_that_overtook_it(run, monkeypatch):
    check = Run._check_room

    def be_overtaken(*_):
        monkeypatch.setattr(Run, "_check_room", check)
        run("--seed", "1")

    monkeypatch.setattr(Run, "_check_room", be_overtaken)
    with pytest.raises(InputError, match="another run wrote to out"):
        run()
    assert torch.load("out/checkpoint.pt")["settings"]["seed"] == 1


@pytest.mark.slow
def test_a_killed_run_does_not_block_its_folder(run):
    hold = (
        "import filelock; lock = filelock.FileLock('out/.lock'); lock.acquire(); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another run is writing"):
            run()
        holder.kill()
    assert run()["nodes"] == 40
