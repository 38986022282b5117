import common
import torch
from accelerate import Accelerator


def train(resume=None):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = common.make_model()
    loader = common.make_loader(device=accelerator.device)
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.Adam(model.parameters()), loader
    )
    accelerator.register_for_checkpointing(loader)
    if resume:
        accelerator.load_state(resume)
    seen = []
    for _ in range(loader.state_dict()["epoch"], common.EPOCHS):
        for batch in loader:
            seen.append(batch.row_ids.tolist())
            with accelerator.accumulate(model):
                accelerator.backward(common.loss_of(model, batch))
                optimizer.step()
                optimizer.zero_grad()
            if not resume and len(seen) == SAVED_AT:
                accelerator.save_state(common.FOLDER)
    accelerator.wait_for_everyone()
    return model, seen


SAVED_AT = 20
unbroken, seen = train()
assert seen == common.expected_steps()
resumed, rest = train(common.FOLDER)
assert rest == seen[SAVED_AT:]
common.assert_same_weights(resumed, unbroken)
