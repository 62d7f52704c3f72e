"""A model as data. Layers are numbered as in a Darknet cfg, and each reads the one before it."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from yolofw.provenance import Provenance
from yolofw.structures import DeepImages, Resize

Count = Annotated[int, Meta(ge=1)]
Index = Annotated[int, Meta(ge=0)]
_Cells = Annotated[int, Meta(ge=1, le=512)]
Length = Annotated[float, Meta(gt=0, le=1e9)]
Probability = Annotated[float, Meta(ge=0, lt=1)]
Activation = Literal["leaky", "linear", "relu", "logistic", "mish", "swish"]
Version = Literal[1, 2, 3]
TimmName = Annotated[str, Meta(pattern=r"^[\w.]+$")]  # no hub or folder prefix: a file cannot start a download


class _Layer(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    pass


class Conv(_Layer, frozen=True):
    filters: Count
    size: Count = 1
    stride: Count = 1
    padding: Index = 0  # pixels on each side
    groups: Count = 1
    batch_norm: bool = True
    activation: Activation = "leaky"
    box_inputs: Index = 0  # in an output layer: boxes are predicted from so many first channels, scores from the rest
    small_start: bool = False  # smaller first weights than Darknet's, which a short run moves farther


class Local(_Layer, frozen=True):
    """A convolution with separate weights at each position."""

    filters: Count
    size: Count = 1
    stride: Count = 1
    padding: Index = 0
    activation: Activation = "leaky"


class Connected(_Layer, frozen=True):
    outputs: Count
    batch_norm: bool = False
    activation: Activation = "linear"


class MaxPool(_Layer, frozen=True):
    size: Count = 2
    stride: Count = 2
    padding: Index = 1  # the total per axis; the smaller half goes left and top


class AvgPool(_Layer, frozen=True):
    pass


class Dropout(_Layer, frozen=True):
    probability: Probability = 0.5
    channels: bool = False  # whole channels are dropped, not single values


class Standardise(_Layer, frozen=True):
    """Gives each channel a mean of 0 and a variance of 1: batch norm without weights."""


class Route(_Layer, frozen=True):
    """Joins earlier outputs along channels; with `groups`, only part `group_id` of each."""

    sources: Annotated[tuple[Index, ...], Meta(min_length=1)]  # absolute layer numbers
    groups: Count = 1
    group_id: Index = 0


class Shortcut(_Layer, frozen=True):
    """Adds an earlier output. Across a stride, only the top left pixel of each block of the finer map takes part."""

    source: Index  # an absolute layer number
    activation: Activation = "linear"


class ScaleChannels(_Layer, frozen=True):
    """Multiplies an earlier output by the previous layer's one factor per channel, as in squeeze-and-excitation."""

    source: Index
    per_pixel: bool = False  # one factor per pixel instead
    activation: Activation = "linear"


class Crop(_Layer, frozen=True):
    """Takes the centre of the image and maps its values from 0..1 to -1..1. The first YOLOv1 networks open with it."""

    cut: tuple[Index, Index] = (0, 0)  # the columns and rows removed in all; the smaller half goes left and top
    rescale: bool = True


class Upsample(_Layer, frozen=True):
    stride: Count = 2


class PixelShuffle(_Layer, frozen=True):
    """Spreads each cell's channels over a block of `stride` x `stride` finer cells."""

    stride: Count = 2


class Attention(_Layer, frozen=True):
    """Multi-head self-attention between a map's cells. Its input's channels are the queries, keys and values."""

    heads: Count = 1


class BoxEdges(_Layer, frozen=True):
    """Samples an earlier map along the edges of the boxes that the previous layer drafts for a `Yolo` head."""

    source: Index


class Reorg(_Layer, frozen=True):
    stride: Count = 2


class Timm(_Layer, frozen=True):
    """A timm backbone with its input normalisation. Its output is several maps, read by `Feature` layers."""

    name: TimmName
    out_indices: tuple[Index, ...]
    channels: tuple[Count, ...]
    strides: tuple[Count, ...]
    mean: tuple[float, float, float]
    std: tuple[Length, Length, Length]
    fixed_size: bool = False  # built for one input size, as transformers with position embeddings are


class Transformer(_Layer, frozen=True):
    """A vision transformer from timm. Its outputs are the normalised pixels, and its `blocks` joined at stride 16."""

    name: TimmName
    blocks: Annotated[tuple[Index, ...], Meta(min_length=1)]
    channels: tuple[Count, Count]
    grid: tuple[_Cells, _Cells]  # the columns and rows of its position embeddings, which are resized for other inputs
    mean: tuple[float, float, float]
    std: tuple[Length, Length, Length]

    strides: ClassVar[tuple[int, ...]] = (1, 16)


class Module(_Layer, frozen=True):
    """A backbone that is the user's own `nn.Module`. A file holds only its weights; the caller supplies its code."""

    name: str  # for messages; it is never imported
    channels: tuple[Count, ...]
    strides: tuple[Count, ...]
    fixed_size: bool = False


class Feature(_Layer, frozen=True):
    """One of the maps of the `Trunk` layer numbered `source`."""

    source: Index
    position: Index


class Detection(_Layer, frozen=True):
    """The YOLOv1 head. `side` is S after a connected layer, and None after a convolution of 5B+C filters."""

    side: Count | None
    boxes: Count
    sqrt: bool = True
    softmax: bool = False


class Region(_Layer, frozen=True):
    """The YOLOv2 head, which uses all the model's anchors."""

    softmax: bool = True


class Yolo(_Layer, frozen=True):
    """A YOLOv3 head; `mask` picks its anchors."""

    mask: Annotated[tuple[Index, ...], Meta(min_length=1)]
    scale_x_y: Length = 1.0
    average: bool = False  # decoding averages each box with those of the cells around it
    draft: Index | None = None  # a layer of four raw values for each box, to which the head's own are added


Head = Detection | Region | Yolo
Trunk = Timm | Transformer | Module
"""A whole backbone as one layer with several outputs."""
Layer = (
    Conv | Local | Connected | MaxPool | AvgPool | Dropout | Route | Shortcut | Upsample | Reorg
    | ScaleChannels | Crop | PixelShuffle | Attention | BoxEdges | Standardise
    | Timm | Transformer | Module | Feature | Detection | Region | Yolo
)  # fmt: skip


class ModelSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """Everything about a model but its weights."""

    layers: tuple[Layer, ...]
    input_size: tuple[Count, Count]  # width, height
    classes: Annotated[tuple[str, ...], Meta(min_length=1)]
    anchors: tuple[tuple[Length, Length], ...] = ()  # input pixels
    resize: Resize = "letterbox"
    category_ids: tuple[int, ...] = ()  # the training data's id of each class; empty if unknown
    backbone_layers: Index = 0  # how many leading layers are the backbone
    loss: dict[str, float | bool | str] = {}  # fields of `LossSettings`, from which fine-tuning starts
    seen: Index = 0  # training images so far, which the YOLOv2 prior term depends on
    holdout: tuple[int, float] | None = None  # in format 1: the seed and share that training held images out by
    score_threshold: float | None = None  # the threshold of best F1 in validation
    provenance: Provenance | None = None  # None where the model was not trained by yolofw, or has format 1
    diou_beta: Length | None = None  # DIoU-NMS: the exponent of the distance between centres; None is plain NMS
    deep_images: DeepImages = "full-scale"  # the rule of format 1 and of Darknet; new models have "own-range"

    @property
    def known_images(self) -> Provenance:
        """What is known of the images that the model has met."""
        return self.provenance or Provenance(ranked_holdout=self.holdout)

    @property
    def trunk(self) -> Trunk | None:
        """The backbone, if it is a ready-made module instead of Darknet's layers."""
        return self.layers[0] if isinstance(self.layers[0], Trunk) else None

    @property
    def heads(self) -> dict[int, Head]:
        """The head layers by layer number, coarsest first."""
        return {index: layer for index, layer in enumerate(self.layers) if isinstance(layer, Head)}

    @property
    def drafts(self) -> dict[int, Yolo]:
        """The layers that draft boxes, each with the head that corrects them."""
        return {head.draft: head for head in self.layers if isinstance(head, Yolo) and head.draft is not None}

    @property
    def predictors(self) -> set[int]:
        """The layers whose values are decoded: the one before each head, and the drafts."""
        return {index - 1 for index in self.heads} | set(self.drafts)

    @property
    def version(self) -> Version:
        head = next(iter(self.heads.values()))
        return 1 if isinstance(head, Detection) else 2 if isinstance(head, Region) else 3
