"""A new architecture, which docs/architecture.md shows as its example."""

from torch import nn

from grokscope.models.architecture import Architecture


class CausalConvolution(nn.Module):
    def __init__(self, vocabulary, positions, d_model):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, d_model)
        self.mix = nn.Conv1d(d_model, d_model, positions, padding=positions - 1)
        self.unembed = nn.Linear(d_model, vocabulary)

    def forward(self, tokens):
        mixed = self.mix(self.embed(tokens).mT).mT[:, : tokens.shape[1]]
        return self.unembed(mixed.relu())


class Convolution(Architecture):
    noun, settings = "a convolution", ("d_model",)
    defaults = {"d_model": 64, "lr": 0.01}  # noqa: RUF012

    def for_sequences(self, spec, vocabulary, positions):
        return CausalConvolution(vocabulary, positions, spec.d_model)
