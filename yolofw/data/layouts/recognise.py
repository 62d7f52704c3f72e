"""From the `data.*` settings to the layout that the folder is in."""

import os
from pathlib import Path

from yolofw.data.labels import Layout
from yolofw.data.layouts.coco import CocoLayout, find_coco
from yolofw.data.layouts.voc import VocLayout, find_voc
from yolofw.data.tree import Tree
from yolofw.errors import InputError


def recognise(root, annotations, wanted, classes, *, need_images) -> tuple[Path, Layout]:
    if annotations:
        root = root or annotations.parent.parent
        return root, CocoLayout(Tree(str(root), walk=need_images), [str(annotations)], None)
    tree = Tree(str(root))
    if files := find_voc(tree):
        return root, VocLayout(tree, files, None)
    if files := find_coco(tree):
        return root, CocoLayout(tree, files, None)
    raise InputError(f"No annotations were found under {root}.")
