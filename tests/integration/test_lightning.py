"""Lightning's trainer, its weight averaging and its checkpoints."""

import pytest
import torch
from torch import nn

import hypermath as hm

lightning = pytest.importorskip("lightning.pytorch")
ROWS = torch.arange(8)
# Lightning advises on workers and devices, and its use of torch draws notices.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(r"ignore:::(lightning|torch\.utils\._pytree|copyreg).*"),
]


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        lorentz = hm.Lorentz(0.3, learnable=True)
        self.table = hm.nn.Embedding(8, 3, manifold=lorentz, std=0.5)
        self.norm = hm.nn.LorentzBatchNorm1d(3, manifold=lorentz)
        self.head = hm.nn.LorentzMLR(3, 2, manifold=lorentz)

    def forward(self, rows):
        return self.head(self.norm(self.table(rows)))

    def training_step(self, rows):
        return nn.functional.cross_entropy(self(rows), rows % 2)

    def configure_optimizers(self):
        return hm.optim.RiemannianAdam(self.parameters(), 0.1)


def test_a_model_trains_with_weight_averaging_and_comes_back_from_its_checkpoint(tmp_path):
    model = Classifier()
    averaging = lightning.callbacks.StochasticWeightAveraging(0.1, 2, annealing_epochs=1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=10,
        callbacks=[averaging],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, torch.utils.data.DataLoader(ROWS, batch_size=8))
    assert model.norm.num_batches_tracked == 1  # measured anew, for the averaged weights
    with hm.validate():
        logits = model.eval()(ROWS)
    assert logits.argmax(-1).equal(ROWS % 2)
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    safely = torch.__version__ >= "2.13"  # torch 2.9 refuses the state of its own SWALR
    loaded = Classifier.load_from_checkpoint(tmp_path / "model.ckpt", weights_only=safely).eval()
    assert loaded(ROWS).equal(logits) and type(loaded.table.weight) is hm.ManifoldParameter


def test_sync_batchnorm_keeps_the_layer():
    plugin, model = lightning.plugins.TorchSyncBatchNorm(), Classifier()
    norm = model.norm
    assert plugin.apply(model).norm is norm and norm.sync
    assert plugin.revert(model).norm is norm
