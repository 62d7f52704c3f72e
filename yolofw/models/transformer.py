"""A vision transformer (ViT) from timm, as one node of a network."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolofw.errors import InputError
from yolofw.models import specs
from yolofw.models.timm_backbone import pretrained_config, pretrained_model
from yolofw.structures import Size

PATCH = 16
"""The side of a patch, which is a cell of that stride. Weights for another patch size are resampled to it."""
_USUAL_DEPTHS = (2 / 3, 5 / 6, 1)


def describe(name: str, input_size: Size, blocks: Sequence[int] | None = None) -> specs.Transformer:
    """The spec of the model `name`. `blocks` are those whose outputs are joined, numbered from 0."""
    defaults, grid = pretrained_config(name), (max(input_size[0] // PATCH, 1), max(input_size[1] // PATCH, 1))
    with torch.device("meta"):
        model = _create(name, grid)
    depth = len(model.blocks)
    chosen = sorted(set(blocks or [max(round(share * depth) - 1, 0) for share in _USUAL_DEPTHS]))
    if chosen[0] < 0 or chosen[-1] >= depth:
        raise InputError(f"backbone.blocks must be from 0 to {depth - 1} for {name}.")
    channels = (3, len(chosen) * model.embed_dim)
    return specs.Transformer(name, tuple(chosen), channels, grid, tuple(defaults.mean), tuple(defaults.std))


def _options(grid: Size) -> dict[str, Any]:
    return {"img_size": (grid[1] * PATCH, grid[0] * PATCH), "patch_size": PATCH, "num_classes": 0}


def _create(name: str, grid: Size) -> Any:
    import timm

    refusal = InputError(f"{name} is not a plain vision transformer. Use it with backbone=timm.")
    try:
        model = timm.create_model(name, **_options(grid))
    except (RuntimeError, AssertionError, TypeError):
        raise refusal from None
    plain = type(model) is timm.models.VisionTransformer and type(model.patch_embed) is timm.layers.PatchEmbed
    if not plain or model.pos_embed is None:
        raise refusal
    return model


class TransformerBackbone(nn.Module):
    """Takes RGB in 0..1 at any size. Returns the normalised pixels, and the chosen blocks' patches as one NCHW map."""

    mean: Tensor
    std: Tensor

    def __init__(self, layer: specs.Transformer) -> None:
        super().__init__()
        self.layer = layer
        self.model = self._pruned(_create(layer.name, layer.grid))
        self.register_buffer("mean", torch.tensor(layer.mean).reshape(3, 1, 1))
        self.register_buffer("std", torch.tensor(layer.std).reshape(3, 1, 1))

    def load_pretrained(self, file: str | None = None) -> None:
        """Loads the weights from a local `file`, or else from timm's hub or its cache."""
        self.model = self._pruned(pretrained_model(self.layer.name, file, **_options(self.layer.grid)))

    def forward(self, images: Tensor) -> list[Tensor]:
        pixels = (images - self.mean) / self.std
        patches = self.model.patch_embed.proj(pixels)
        count, rows, columns = patches.shape[0], patches.shape[2], patches.shape[3]
        leading = self._leading_tokens()
        tokens = (patches + self._positions(rows, columns)).flatten(2).transpose(1, 2)
        tokens = self.model.norm_pre(torch.cat([leading.expand(count, -1, -1), tokens], dim=1))
        outputs = []
        for number, block in enumerate(self.model.blocks):
            tokens = block(tokens)
            if number in self.layer.blocks:
                outputs.append(self.model.norm(tokens[:, leading.shape[1] :]))
        joined = torch.cat(outputs, dim=2).reshape(count, rows, columns, self.layer.channels[1])
        return [pixels, joined.permute(0, 3, 1, 2)]

    def _leading_tokens(self) -> Tensor:
        """The class and register tokens, of which a model may have none, with their position embeddings."""
        model, none = self.model, self.model.pos_embed[:, :0]
        tokens = torch.cat([none, *(each for each in (model.cls_token, model.reg_token) if each is not None)], dim=1)
        return tokens if model.no_embed_class else tokens + model.pos_embed[:, : tokens.shape[1]]

    def _positions(self, rows: int, columns: int) -> Tensor:
        """The patches' position embeddings as a map. timm would resize them with antialiasing, which ONNX lacks."""
        width, height = self.layer.grid
        learnt = self.model.pos_embed[:, -width * height :].reshape(1, height, width, -1).permute(0, 3, 1, 2)
        return F.interpolate(learnt, (rows, columns), mode="bicubic")

    def _pruned(self, model: Any) -> Any:
        model.prune_intermediate_layers(list(self.layer.blocks))
        model.attn_pool = None
        return model
