"""The loss of YOLOv1, v2 or v3, whichever the model's head is. Its gradient is minus Darknet's delta."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from yolofw import boxes
from yolofw.losses.assignment import AnchorAssigner, Assigner, Assignment, GridAssigner, overlaps_any, take
from yolofw.losses.quality import QualityAssigner
from yolofw.losses.settings import PUBLISHED, LossSettings
from yolofw.losses.terms import binary_entropy, iou_penalties, squared_error
from yolofw.models.coders import AnchorCoder, GridCoder, Predictions, Slots, make_coder
from yolofw.models.specs import ModelSpec
from yolofw.structures import Targets

TERM_NAMES = ("centre", "size", "object", "no_object", "class")
_PRIOR_WEIGHT = 0.01
_DRAFT_WEIGHT = 0.5  # beside the corrected box; without a term of its own, a draft drifts off the object's edges


class LossTerms(NamedTuple):
    """The five terms, weighted and summed over the images. Divide by the batch size to train."""

    centre: Tensor
    size: Tensor
    object: Tensor
    no_object: Tensor
    classes: Tensor

    @property
    def total(self) -> Tensor:
        return self.centre + self.size + self.object + self.no_object + self.classes


class Positives(NamedTuple):
    """Up to Q slots per image that are trained on an object; the rest is padding of weight 0."""

    slots: Tensor  # (N, Q)
    weight: Tensor  # (N, Q) 1 or 0
    geometry: Slots  # (N, Q, ...)
    boxes: Tensor  # (N, Q, 4)
    labels: Tensor  # (N, Q)


class YoloLoss(nn.Module):
    """The loss of a model's head, in float32 whatever the precision of the outputs.

    To change it, override a `*_term` method or `make_assigner`. Further arguments of a subclass are its `loss.*` keys.
    """

    def __init__(self, spec: ModelSpec, settings: LossSettings | None = None) -> None:
        super().__init__()
        self.settings = settings or PUBLISHED[spec.version]
        coder = make_coder(spec)
        assert isinstance(coder, GridCoder | AnchorCoder)
        self.coder = coder
        self.assigner = self.make_assigner(spec)
        self.entropy = self.settings.entropy and spec.version > 1

    def make_assigner(self, spec: ModelSpec) -> Assigner:
        if isinstance(self.coder, GridCoder):
            return GridAssigner(self.coder, self.settings)
        if self.settings.assign == "quality":
            return QualityAssigner(self.coder, self.settings)
        return AnchorAssigner(self.coder, self.settings, spec)

    def forward(self, outputs: Sequence[Tensor], targets: Targets, prior: bool = False) -> LossTerms:
        """The loss of a batch. `prior` adds YOLOv2's early pull towards the anchors: pass `uses_prior(images seen)`."""
        if targets.boxes.shape[1] == 0:
            targets = Targets(*(part.new_zeros(part.shape[0], 1, *part.shape[2:]) for part in targets))
        outputs, drafts = outputs[: len(self.coder.grids)], outputs[len(self.coder.grids) :]
        predictions, slots = self.coder.split(outputs), self.coder.slots(outputs)
        with torch.no_grad():
            predicted = self.coder.decode_boxes(predictions.centre, predictions.size, slots)
            assignment = self.assigner(outputs, predicted, targets)
            positives = self._positives(assignment, slots, targets)
            idle = negative = assignment.owners < 0
            if self.settings.ignore_iou < 1:
                negative = idle & ~overlaps_any(predicted, targets, self.settings.ignore_iou)
            overlap = boxes.iou(take(predicted, positives.slots), positives.boxes)

        stride_x, stride_y = self.coder.strides[0]
        input_area = outputs[0].shape[1] * stride_y * outputs[0].shape[2] * stride_x
        centre, size = self.box_terms(predictions, positives, input_area)
        if drafts:
            raw = torch.cat([each.flatten(1, 3) for each in drafts], dim=1).float()
            drafted = self.box_terms(
                predictions._replace(centre=raw[..., :2], size=raw[..., 2:]), positives, input_area
            )
            centre, size = centre + _DRAFT_WEIGHT * drafted[0], size + _DRAFT_WEIGHT * drafted[1]
        if prior:
            offsets = self.coder.decode_offsets(predictions.centre, slots)
            centre = centre + _PRIOR_WEIGHT * (squared_error(offsets, 0.5).sum(-1) * idle).sum()
            size = size + _PRIOR_WEIGHT * (squared_error(predictions.size, 0.0).sum(-1) * idle).sum()
        return LossTerms(
            centre,
            size,
            self.settings.object_weight * self.object_term(predictions, positives, overlap),
            self.settings.no_object_weight * self.no_object_term(predictions, negative),
            self.settings.class_weight * self.class_term(predictions, positives, assignment, targets),
        )

    def uses_prior(self, images_seen: int) -> bool:
        """Whether the prior term still applies. As in Darknet, `images_seen` includes the current batch."""
        return images_seen < self.settings.prior_images

    @torch.no_grad()
    def assign(self, targets: Targets, outputs: Sequence[Tensor] | None = None) -> Assignment:
        """The assignment that the loss would use; without `outputs`, that of an all-zero network."""
        outputs = outputs or self.coder.blank_outputs(targets.boxes.shape[0])
        predictions = self.coder.split(outputs)
        predicted = self.coder.decode_boxes(predictions.centre, predictions.size, self.coder.slots(outputs))
        return self.assigner(outputs, predicted, targets)

    def box_terms(self, predictions: Predictions, positives: Positives, input_area: float) -> tuple[Tensor, Tensor]:
        geometry, wanted_size = positives.geometry, boxes.sizes(positives.boxes)
        raw_centre, raw_size = (take(predictions.centre, positives.slots), take(predictions.size, positives.slots))
        if self.settings.box == "darknet":
            offsets = boxes.centres(positives.boxes) / geometry.strides - geometry.cells
            if self.entropy:
                # A neighbour may fall short of the centre, and cross-entropy has no minimum outside 0..1.
                wanted = (offsets + (geometry.reach - 1) / 2) / geometry.reach
                centre = binary_entropy(raw_centre, wanted.clamp(0, 1) if self.settings.centre_range > 1 else wanted)
            else:
                centre = squared_error(self.coder.decode_offsets(raw_centre, geometry), offsets)
            size = squared_error(raw_size, self.coder.encode_scales(wanted_size.clamp(min=1e-6) / geometry.priors))
            centre, size = centre.sum(-1), size.sum(-1)
        else:
            predicted = self.coder.decode_boxes(raw_centre, raw_size, geometry)
            centre, size = iou_penalties(predicted, positives.boxes, self.settings.box)
        weight = self.settings.coord_weight * positives.weight
        if self.settings.size_weighting:
            weight = weight * (2 - boxes.area(wanted_size) / input_area)
        return (weight * centre).sum(), (weight * size).sum()

    def object_term(self, predictions: Predictions, positives: Positives, overlap: Tensor) -> Tensor:
        target: Tensor | float = 1.0
        if self.settings.confidence == "iou":
            target = overlap
        elif self.settings.confidence == "thresholded":
            target = (overlap > self.settings.confidence_iou).float()
        return (self._objectness_error(take(predictions.objectness, positives.slots), target) * positives.weight).sum()

    def no_object_term(self, predictions: Predictions, negative: Tensor) -> Tensor:
        return (self._objectness_error(predictions.objectness, 0.0) * negative).sum()

    def class_term(
        self, predictions: Predictions, positives: Positives, assignment: Assignment, targets: Targets
    ) -> Tensor:
        images, rows, classes = predictions.classes.shape
        slots_per_row = assignment.owners.shape[1] // rows
        raw = take(predictions.classes, positives.slots // slots_per_row).float()
        wanted = positives.labels[..., None] == torch.arange(classes, device=raw.device)
        independent = isinstance(self.coder, AnchorCoder) and not self.coder.softmax
        if independent:
            # Objects that lost the slot still set their class in it. The spare column takes the non-claims.
            places = assignment.slots * classes + targets.labels[..., None]
            places = torch.where(assignment.primary, places, rows * classes).flatten(1)
            claimed = wanted.new_zeros(images, rows * classes + 1).scatter_(1, places, True)
            wanted = wanted | take(claimed[:, :-1].reshape(images, rows, classes), positives.slots)
        smoothing = self.settings.label_smoothing
        target = wanted * (1 - smoothing) + smoothing / max(classes, 2 if independent else 1)
        if independent:
            error = binary_entropy(raw, target)
        else:
            error = -target * raw.log_softmax(dim=-1) if self.coder.softmax else squared_error(raw, target)
        return (error.sum(-1) * positives.weight).sum()

    def _objectness_error(self, raw: Tensor, target: Tensor | float) -> Tensor:
        if self.entropy:
            return binary_entropy(raw, target)
        return squared_error(self.coder.decode_objectness(raw), target)

    def _positives(self, assignment: Assignment, slots: Slots, targets: Targets) -> Positives:
        most = torch.sym_min(assignment.owners.shape[1], targets.boxes.shape[1] * self.assigner.claims_per_object)
        owners, chosen = assignment.owners.topk(most, dim=1, sorted=False)
        objects, real = owners.clamp(min=0), owners >= 0
        geometry = Slots(*(part[chosen] for part in slots))
        # Padding gets a harmless box, since NaN times a weight of 0 is still NaN.
        filler = boxes.from_centres((geometry.cells + 0.5) * geometry.strides, geometry.priors)
        wanted = torch.where(real[..., None], take(targets.boxes.float(), objects), filler)
        return Positives(chosen, real.float(), geometry, wanted, take(targets.labels, objects))
