"""Ranking the places where detections and labels disagree.

Rules name the kind of each disagreement. How suspicious it is depends on the data and the model: a label without a
detection means little in a class that the model seldom finds. So errors are simulated, and a disagreement ranks high if
its like is common among those decoys and rare among the real labels. These odds compare across the kinds.
"""

import math
from dataclasses import replace

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.evaluation.label_errors.decoys import Trial, learnt_shares, make_decoys
from yolofw.evaluation.label_errors.evidence import Evidence
from yolofw.evaluation.label_errors.odds import log_odds
from yolofw.evaluation.label_errors.overlaps import SAME_OBJECT_IOU, TOUCHING_IOU, all_pairs, highest, outscored
from yolofw.evaluation.label_errors.records import BOX_ON_NOTHING, LOOSE_BOX, MISSING_BOX, WRONG_CLASS, Suspects
from yolofw.evaluation.label_errors.usual import Usual, at_border
from yolofw.evaluation.matching import Nearest, nearest_objects
from yolofw.evaluation.table import DetectionTable

_NO_ERROR = -1
_RIVAL_SHARE = 0.5  # of the own class's score. A model that was trained on a wrong label has partly learnt it.
_TIGHT_IOU = 0.75
_LEAST_ODDS, _ALWAYS_LISTED = 3, 100


def rank_suspects(annotations: Annotations, table: DetectionTable) -> Suspects:
    """The likely errors among the labels of the readable images. Difficult objects and crowds are not judged."""
    judged = ~(annotations.difficult | annotations.crowd) & annotations.readable[annotations.box_images]
    if not (judged.any() and len(table)):
        return Suspects(*(np.empty(0, int) for _ in Suspects._fields))
    table = replace(table, scores=table.scores.clip(min=0) / max(table.scores.max(), 1))  # a file may have any scale
    labels = annotations.select_boxes(judged)
    nearest = nearest_objects(labels, table, np.ones(len(labels.labels), bool))
    evidence = Evidence(Trial(labels, np.arange(len(labels.labels))), table, nearest)
    usual = Usual(labels, evidence.own.scores, evidence.own.overlaps)

    kinds, odds = _kinds(labels, table, evidence, usual), _label_odds(labels, table, nearest, evidence, usual)
    suggested = np.select([kinds == WRONG_CLASS, kinds == LOOSE_BOX], [evidence.other.rows, evidence.own.rows], -1)
    wrong = Suspects(kinds, odds, labels.box_images, np.flatnonzero(judged), suggested).select(kinds != _NO_ERROR)
    missing = _missing_boxes(annotations, table, evidence, usual, wrong.detections)

    ranked = Suspects(*map(np.concatenate, zip(wrong, missing, strict=True)))
    ranked = ranked.select(np.argsort(-ranked.log_odds, kind="stable"))
    return ranked.best(max(_ALWAYS_LISTED, int(np.count_nonzero(ranked.log_odds > math.log(_LEAST_ODDS)))))


def _kinds(labels: Annotations, table: DetectionTable, evidence: Evidence, usual: Usual) -> np.ndarray:
    own, other = evidence.own, evidence.other
    rules = {
        WRONG_CLASS: other.scores > np.maximum(usual.weak_scores[table.labels[other.rows]], _RIVAL_SHARE * own.scores),
        BOX_ON_NOTHING: own.scores <= usual.weak_scores[labels.labels],
        LOOSE_BOX: own.overlaps < _TIGHT_IOU,
    }
    return np.select(list(rules.values()), list(rules), _NO_ERROR)


def _label_odds(
    labels: Annotations, table: DetectionTable, nearest: Nearest, evidence: Evidence, usual: Usual
) -> np.ndarray:
    """(M,) the log odds that each label is a decoy of any kind, where each kind is as common as the real labels."""
    real, by_kind = evidence.features(labels, usual), []
    for trial in make_decoys(labels, np.random.default_rng(0)):
        simulated = Evidence(trial, table, nearest)
        simulated.learn_classes(learnt_shares(len(trial.sources)))
        decoys = simulated.features(labels, usual)
        by_kind.append(log_odds(real, decoys, len(real) / max(len(decoys), 1)))
    return np.logaddexp.reduce(by_kind)


def _missing_boxes(
    annotations: Annotations, table: DetectionTable, evidence: Evidence, usual: Usual, explained: np.ndarray
) -> Suspects:
    """The detections without a label. Their decoys are the detections that would be so if their label were lost."""
    rows = np.flatnonzero(table.scores > usual.weak_scores[table.labels])
    found = table.select(rows)
    pairs = all_pairs(annotations, found, TOUCHING_IOU)
    nearest = highest(pairs.detections, pairs.overlaps, len(found))
    others = pairs.select(pairs.overlaps < nearest[pairs.detections])
    second = highest(others.detections, others.overlaps, len(found))
    real = (nearest < SAME_OBJECT_IOU) & ~np.isin(rows, explained)
    real[real] = ~outscored(annotations, found.select(real))
    decoy = np.isin(rows, evidence.own.rows[evidence.own.overlaps > SAME_OBJECT_IOU]) & (second < SAME_OBJECT_IOU)

    labelled, unlabelled = (
        np.bincount(found.labels, found.scores * each, len(annotations.classes)) for each in (decoy, real)
    )
    features = np.column_stack(
        [
            usual.logit(found.scores * (1 - decoy * learnt_shares(len(found)))),
            usual.oddness(found.boxes, found.labels),
            np.where(real, nearest, second),
            at_border(found.boxes, annotations.sizes[found.images]),
            np.log((labelled + 1) / (unlabelled + 1))[found.labels],
            np.log1p(_repeats(found, real)),
        ]
    )
    odds = log_odds(features[real], features[decoy], 1)
    return Suspects(np.full(len(odds), MISSING_BOX), odds, found.images[real], np.full(len(odds), -1), rows[real])


def _repeats(found: DetectionTable, unlabelled: np.ndarray) -> np.ndarray:
    """(D,) how many other `unlabelled` detections, in any image, have each one's class, size and place.

    Under a fixed camera, a thing that is left out of every image is part of the scene, and no slip of the labeller.
    """
    octaves = np.log2((found.boxes[:, 2:] - found.boxes[:, :2]).clip(min=1)).round()
    cells = (found.boxes[:, :2] + found.boxes[:, 2:]) // 2**octaves  # of about half the box's size
    _, places = np.unique(np.column_stack([found.labels, octaves, cells]), axis=0, return_inverse=True)
    return np.bincount(places, unlabelled)[places] - unlabelled
