from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from tests.evaluation.builders import evaluated, found, scenes, truth
from yolofw.evaluation.label_errors.odds import log_odds
from yolofw.evaluation.label_errors.records import KINDS

A, B = (10, 10, 50, 50), (100, 100, 180, 180)


def ranked(annotations, table):
    return evaluated(annotations, table, "voc12").label_errors


def with_four_errors(images):
    """Every image has a cat and a dog, which a model finds roughly. The labels of the first four are wrong."""
    random = np.random.default_rng(0)
    objects = [(image, label, *box) for image in range(images) for label, box in enumerate((A, B))]
    guesses = [(*row[:2], *random.normal(row[2:], 2), random.uniform(0.5, 1)) for row in objects]
    objects[0], objects[2] = (0, 1, *A), (1, 0, 0, 0, 70, 65)
    objects[4:6] = [(2, 0, *A), (2, 1, *B), (2, 0, 140, 10, 180, 50)]
    objects.remove((3, 1, *B))
    return objects, guesses


@pytest.mark.parametrize("images", [4, 200])
@pytest.mark.parametrize("scale", [0.02, 1, 100])
def test_each_kind_is_named_and_comes_first(images, scale):
    objects, guesses = with_four_errors(images)
    table = found(guesses)
    errors = ranked(truth(objects, image_ids=range(images)), replace(table, scores=scale * table.scores))
    assert sorted((each.image, each.kind, each.label, each.suggested_label) for each in errors[:4]) == [
        ("0", "wrong class", "dog", "cat"),
        ("1", "loose box", "cat", "cat"),
        ("2", "box on nothing", "cat", None),
        ("3", "missing box", None, "dog"),
    ]


def test_the_labels_of_a_class_that_the_model_cannot_find_come_later():
    objects, guesses = with_four_errors(100)
    objects = sorted(objects + [(image, 2, 10, 140, 50, 180) for image in range(100)])
    errors = ranked(truth(objects, ("cat", "dog", "eel"), range(100)), found(guesses))
    assert {each.kind for each in errors[:4]} == set(KINDS) and "eel" not in [each.label for each in errors[:4]]


def test_a_thing_that_is_unlabelled_at_one_place_in_many_images_comes_after_a_single_omission():
    objects, guesses = with_four_errors(200)
    guesses += [(image, 1, 10, 140, 50, 180, 0.99) for image in range(100, 140)]
    errors = ranked(truth(objects, image_ids=range(200)), found(guesses))
    assert next(each.image for each in errors if each.kind == "missing box") == "3"


def test_difficult_objects_crowds_and_damaged_images_are_not_judged():
    annotations = truth([(0, 0, *A), (0, 0, *B), (1, 0, 0, 0, 190, 190), (2, 0, *A)], difficult=[1], crowd=[2])
    annotations = replace(annotations, readable=np.array([True, True, False]))
    assert ranked(annotations, found([(0, 0, *A, 0.9), (0, 1, *B, 0.9), (1, 0, *A, 0.9)])) == []


def test_an_unlabelled_object_is_listed_once():
    table = found([(0, 0, *A, 0.9), (1, 0, *B, 0.6), (1, 1, *B, 0.8)])
    assert [(each.suggested_label, each.score) for each in ranked(truth([(0, 0, *A)]), table)] == [("dog", 0.8)]


@given(scenes())
def test_any_scene_gives_falling_suspicions(scene):
    suspicions = [each.suspicion for each in ranked(*scene)]
    assert suspicions == sorted(suspicions, reverse=True) and all(0 <= each <= 1 for each in suspicions)


def test_the_odds_are_the_ratio_of_the_counts():
    real, decoys = (np.repeat([[0.0], [1.0]], counts, axis=0) for counts in ((45_000, 5000), (500, 4000)))
    assert np.exp(log_odds(real, decoys, 10)[[0, -1]]) == pytest.approx([5 / 45, 40 / 5], rel=0.01)
