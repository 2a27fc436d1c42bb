"""Whole models for `export.py`: those of `paddle.vision.models`, and the transformers."""

from functools import partial

from paddle import nn, vision
from programs import Input, layer_of

_SIDES = {"LeNet": 28, "alexnet": 224, "googlenet": 224, "inception_v3": 75}
_SIDES |= {"squeezenet1_0": 48, "squeezenet1_1": 48}


def _vision(name):
    side = _SIDES.get(name, 32)
    image = Input("?1", 1 if name == "LeNet" else 3, side, side)
    return getattr(vision.models, name)(num_classes=10), {"image": image}


ALL = {
    name: partial(_vision, name)
    for name in vision.models.__all__
    if name.islower() or name == "LeNet"
}

SOURCE, TARGET = Input("?2", "?5", 8), Input("?2", "?3", 8)


def classifier():
    """The one in `examples/`."""
    layers = nn.Linear(4, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3), nn.Softmax()
    return nn.Sequential(*layers), {"x": Input("?2", 4)}


def transformer(**options):
    def forward(self, source, target, padding):
        causal = self.model.generate_square_subsequent_mask(target.shape[1])
        return self.model(source, target, padding, causal, padding)

    model = nn.Transformer(8, 2, 2, 2, 16, **options)
    padding = Input("?2", 1, 1, "?5", dtype="bool")
    return layer_of(forward, model=model), {"source": SOURCE, "target": TARGET, "padding": padding}


def encoder():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2, nn.LayerNorm(8))
    return model, {
        "source": SOURCE,
        "mask": Input("?2", 2, "?5", "?5", dtype="int64", low=0, high=2),
    }


def decoder():
    def forward(self, target, memory):
        cache = self.model.gen_cache(memory)
        first, cache = self.model(target, memory, cache=cache)
        return self.model(first, memory, cache=cache)[0]

    model = nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 16), 2)
    return layer_of(forward, model=model), {"target": TARGET, "memory": SOURCE}


def attention():
    model = nn.MultiHeadAttention(8, 2, kdim=6, vdim=4, need_weights=True, bias_attr=False)
    key, value = Input("?2", "?5", 6), Input("?2", "?5", 4)
    return model, {"query": TARGET, "key": key, "value": value, "mask": Input("?3", "?5")}


ALL |= {
    "classifier": classifier,
    "transformer": transformer,
    "transformer_prenorm": partial(transformer, normalize_before=True, activation="gelu"),
    "encoder": encoder,
    "decoder": decoder,
    "attention": attention,
}
