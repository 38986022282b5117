import common
import torch
import torch.distributed as dist
import transformers

import jagfeed.hf
import jagfeed.torch

STEPS = 11


class Trainer(jagfeed.hf.TrainerMixin, transformers.Trainer):
    pass


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config)


def train(make_loader, resume=None, **arguments):
    seen = []

    def to_inputs(batch):
        seen.append(batch.row_ids.tolist())
        return jagfeed.hf.causal_lm(batch)

    settings = transformers.TrainingArguments(
        common.FOLDER, use_cpu=True, ddp_backend="gloo", disable_tqdm=True, **arguments
    )
    trainer = Trainer(tiny_llama(), settings, train_dataset=make_loader(transform=to_inputs))
    trainer.train(resume and f"{common.FOLDER}/checkpoint-{resume}")
    return trainer.model, seen


def check_resume():
    def run(resume=None):
        return train(
            lambda **options: common.make_loader(steps=STEPS, **options),
            resume,
            num_train_epochs=5,
            gradient_accumulation_steps=2,
            save_strategy="no" if resume else "steps",
            save_steps=3,
        )

    model, seen = run()
    expected = common.expected_steps()
    assert len(seen) == 5 * STEPS > len(expected)
    assert seen[: len(expected)] == expected
    for update, taken in ((6, STEPS), (9, STEPS + 6)):
        resumed, rest = run(update)
        assert rest == seen[taken:]
        common.assert_same_weights(resumed, model)


def check_rank_without_rows():
    one_row = common.dataset().filter(jagfeed.length("input_ids") > 3)[:1]
    for layout in ("padded", "ragged"):
        model, seen = train(
            lambda layout=layout, **options: jagfeed.torch.DataLoader(
                one_row, 1, steps=1, layout=layout, **options
            ),
            max_steps=1,
            optim="sgd",
            learning_rate=0.1,
            max_grad_norm=0,
            save_strategy="no",
        )
        assert len(seen[0]) == 1 - dist.get_rank()
        alone = tiny_llama()
        alone(**jagfeed.hf.causal_lm(one_row.batch([0]))).loss.backward()
        torch.optim.SGD(alone.parameters(), 0.1).step()
        torch.testing.assert_close(model.state_dict(), alone.state_dict())


check_resume()
check_rank_without_rows()
