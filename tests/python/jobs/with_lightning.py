import common
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint


class Module(lightning.LightningModule):
    def __init__(self, options):
        super().__init__()
        self.options = options
        self.model = common.make_model()
        self.seen = []

    def train_dataloader(self):
        # Lightning has made the process group by the time that it calls this.
        return common.make_loader(**self.options)

    def training_step(self, batch):
        self.seen.append(batch.row_ids.tolist())
        return common.loss_of(self.model, batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def train(resume=None, callbacks=(), reload=0, **options):
    module = Module(options)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=common.EPOCHS,
        accumulate_grad_batches=2,
        reload_dataloaders_every_n_epochs=reload,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module, ckpt_path=resume and f"{common.FOLDER}/{resume}.ckpt")
    return module


unbroken = train(
    callbacks=[
        ModelCheckpoint(common.FOLDER, "{epoch}", save_top_k=-1),
        ModelCheckpoint(common.FOLDER, "{step}", save_top_k=-1, every_n_train_steps=1),
    ]
)
assert unbroken.seen == common.expected_steps()
first, second, _ = map(len, common.expected_epochs())
updates = -(-first // 2)
for name, taken in {
    "step=2": 4,
    f"step={updates + 1}": first + 2,
    "epoch=0": first,
    "epoch=1": first + second,
    f"step={updates}": first,
    f"step={updates + -(-second // 2)}": first + second,
}.items():
    resumed = train(name)
    assert resumed.seen == unbroken.seen[taken:], name
    # From a step's checkpoint at the very end of an epoch, Lightning goes on counting batches
    # where it should start again, which shifts its accumulation if that count is odd.
    if name != f"step={updates + -(-second // 2)}":
        common.assert_same_weights(resumed, unbroken)

# A new loader for each epoch.
assert train(reload=1).seen == unbroken.seen
assert train(reload=1, steps=5).seen == unbroken.seen[:15]
