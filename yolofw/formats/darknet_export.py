"""Writing a model as Darknet's .cfg, .weights and .names."""

from pathlib import Path

import msgspec
from msgspec.structs import asdict

from yolofw.errors import InputError
from yolofw.formats.darknet_cfg import LOSS_WEIGHT_KEYS, NOTES_PREFIX, Notes, region_cell
from yolofw.formats.darknet_layers import SECTION_NAMES, Fields
from yolofw.formats.darknet_weights import write_weights
from yolofw.losses.settings import PUBLISHED
from yolofw.models import specs
from yolofw.models.network import Network
from yolofw.models.shapes import infer_shapes
from yolofw.models.specs import ModelSpec
from yolofw.runtime.files import atomic_path
from yolofw.runtime.terminal import log


def export_darknet(network: Network, weights: Path) -> list[Path]:
    """Writes `weights`, and the cfg and names of the same stem. Returns the three paths."""
    spec = network.spec
    cfg, names = weights.with_suffix(".cfg"), weights.with_suffix(".names")
    # None of the three appears unless all have been written.
    with atomic_path(cfg) as new_cfg, atomic_path(names) as new_names:
        new_cfg.write_text(format_cfg(spec), encoding="utf-8", newline="")
        new_names.write_text("".join(f"{name}\n" for name in spec.classes), encoding="utf-8", newline="")
        write_weights(weights, network)
    if features := _fork_features(spec):
        log.warning("Run %s in AlexeyAB's Darknet: the original lacks %s.", cfg, ", ".join(features))
    if _adds_across_a_stride(spec):
        log.warning("%s has a shortcut across a stride, which only the original Darknet computes.", cfg)
    return [weights, cfg, names]


def check_expressible(spec: ModelSpec) -> None:
    for index, layer in enumerate(spec.layers):
        if foreign := _foreign_name(layer):
            raise InputError(f"Darknet cannot express {foreign} (layer {index}).\nUse format=onnx.")
    for name in spec.classes:
        if not name.strip() or set(name) & set("\r\n"):
            raise InputError(f"Darknet cannot express the class name {name!r}: a name is one line of text.")


def format_cfg(spec: ModelSpec) -> str:
    check_expressible(spec)
    notes = Notes(
        spec.backbone_layers, spec.category_ids, spec.score_threshold, spec.holdout, spec.provenance, spec.deep_images
    )
    width, height = spec.input_size
    net = {"batch": 1, "subdivisions": 1, "width": width, "height": height, "channels": 3}
    sections = [("net", net | {"letter_box": spec.resize == "letterbox"})] + [
        (SECTION_NAMES[type(layer)], _options(layer, index, spec)) for index, layer in enumerate(spec.layers)
    ]
    blocks = [
        f"[{name}]\n" + "".join(f"{key}={_format(value)}\n" for key, value in options.items())
        for name, options in sections
    ]
    return "\n".join([*blocks, f"{NOTES_PREFIX} {msgspec.json.encode(notes).decode()}\n"])


def _foreign_name(layer: specs.Layer) -> str | None:
    match layer:
        case specs.Timm() | specs.Transformer():
            return f"the timm backbone {layer.name}"
        case specs.Module():
            return f"the backbone module {layer.name}"
        case specs.PixelShuffle() | specs.Attention() | specs.BoxEdges() | specs.Standardise():
            return f"a layer of the kind {type(layer).__name__}"
        case specs.Yolo(average=True):
            return "a head that averages boxes"
        case specs.Detection(side=None):
            return "the convolutional YOLOv1 head"
        case specs.Conv(size=1) if layer.stride > 1 or layer.padding:
            return "a 1x1 convolution with a stride or padding"
        case specs.Local() if layer.padding and (layer.size, layer.padding) != (3, 1):
            return f"a local layer of size {layer.size} with padding {layer.padding}"
    return None


def _fork_features(spec: ModelSpec) -> list[str]:
    """What the model uses that only AlexeyAB's Darknet has."""
    features = {"diounms"} if spec.diou_beta else set()
    for layer in spec.layers:
        if isinstance(layer, specs.Route) and layer.groups > 1:
            features.add("route groups")
        if isinstance(layer, specs.Yolo) and layer.scale_x_y != 1:
            features.add("scale_x_y")
        if isinstance(layer, specs.ScaleChannels):
            features.add("[scale_channels]")
        if (activation := getattr(layer, "activation", "")) in ("mish", "swish"):
            features.add(activation)
    return sorted(features)


def _adds_across_a_stride(spec: ModelSpec) -> bool:
    shapes = infer_shapes(spec)
    return any(
        isinstance(layer, specs.Shortcut) and shapes[layer.source].width != shape.width
        for layer, shape in zip(spec.layers, shapes, strict=True)
    )


def _options(layer: specs.Layer, index: int, spec: ModelSpec) -> Fields:
    """Other programs' readers know fewer keys than Darknet, so the rare ones appear only where needed."""
    match layer:
        case specs.Conv():
            padding = {"pad": 1} if layer.padding == layer.size // 2 else {"pad": 0, "padding": layer.padding}
            window = {"filters": layer.filters, "size": layer.size, "stride": layer.stride, **padding}
            return _norm(layer) | window | _unless(1, groups=layer.groups) | {"activation": layer.activation}
        case specs.Connected():
            return _norm(layer) | {"output": layer.outputs, "activation": layer.activation}
        case specs.Local():
            return {"pad" if key == "padding" else key: value for key, value in asdict(layer).items()}
        case specs.MaxPool():
            return {"size": layer.size, "stride": layer.stride} | _unless(layer.size - 1, padding=layer.padding)
        case specs.Route():
            groups = {"groups": layer.groups, "group_id": layer.group_id} if layer.groups > 1 else {}
            return {"layers": [source - index for source in layer.sources], **groups}
        case specs.Shortcut():
            return {"from": layer.source - index, "activation": layer.activation}
        case specs.ScaleChannels():
            options = {"from": layer.source - index, "activation": layer.activation}
            return options | _unless(False, scale_wh=layer.per_pixel)
        case specs.Crop():
            width, height = (side - cut for side, cut in zip(spec.input_size, layer.cut, strict=True))
            return {"crop_width": width, "crop_height": height} | _unless(False, noadjust=not layer.rescale)
        case specs.Detection() | specs.Region() | specs.Yolo():
            return {"classes": len(spec.classes)} | _head_options(layer, spec)
    return asdict(layer)


def _head_options(head: specs.Head, spec: ModelSpec) -> Fields:
    loss = asdict(PUBLISHED[spec.version]) | ({} if "assign" in spec.loss else spec.loss)  # a cfg cannot state it
    if isinstance(head, specs.Yolo):
        options: Fields = {"mask": head.mask, "anchors": spec.anchors, "num": len(spec.anchors)}
        if spec.diou_beta:
            options |= {"nms_kind": "diounms", "beta_nms": spec.diou_beta}
        return options | {"ignore_thresh": loss["ignore_iou"]} | _unless(1, scale_x_y=head.scale_x_y)
    options = {"coords": 4, "softmax": head.softmax, "rescore": loss["confidence"] == "iou"}
    options |= {key: loss[name] for name, key in LOSS_WEIGHT_KEYS.items()}
    if isinstance(head, specs.Detection):
        return {"side": head.side, "num": head.boxes, "sqrt": head.sqrt} | options
    across, down = region_cell(spec, infer_shapes(spec))
    cells = [(width / across, height / down) for width, height in spec.anchors]
    matching = {"bias_match": loss["match"] == "anchor", "thresh": loss["ignore_iou"]}
    return {"anchors": cells, "num": len(cells)} | options | matching


def _norm(layer: specs.Conv | specs.Connected) -> Fields:
    return _unless(False, batch_normalize=layer.batch_norm)


def _unless(default: object, **options: object) -> Fields:
    return {key: value for key, value in options.items() if value != default}


def _format(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_format, value))
    return value if isinstance(value, str) else f"{value:.15g}"
