"""`recipe=darknet` on models that come from files."""

import pytest
import yaml

from tests.helpers import small_run

TRAINING = """[net]
batch=8
subdivisions=2
learning_rate=0.002
momentum=0.8
decay=0.003
burn_in=50
max_batches=6000
policy=steps
steps=4800,.9
scales=.1,.5
hue=.05
saturation=1.2
"""


@pytest.fixture
def train_cfg(cli, tmp_path, shapes, request):
    def train(name, net, *keys):
        text = (request.config.rootpath / f"tests/data/darknet-vectors/nets/{name}.cfg").read_text()
        (tmp_path / "own.cfg").write_text(text.replace("[net]\n", net, 1) + "\nrandom=1\njitter=.1\n")
        status, printed = cli("train", "cfg=own.cfg", f"data.root={shapes}", "train.steps=1", "output=run", *keys)
        return printed, yaml.safe_load((tmp_path / "run/config.yaml").read_bytes()) if status == 0 else None

    return train


def test_a_cfg_brings_its_own_recipe(train_cfg):
    _, config = train_cfg("v3_spp", TRAINING, "recipe=darknet", "train.momentum=0.7")
    schedule = {"updates": 6000, "burn_in": 50, "milestones": [4800, 5400], "scales": [0.1, 0.5]}
    stated = {"batch_size": 8, "mini_batch": 4, "lr": 0.002, "weight_decay": 0.003, "multi_scale": True}
    assert config["train"].items() >= (stated | {"schedule": schedule, "momentum": 0.7}).items()
    assert config["augment"].items() >= {"hue": 0.05, "saturation": 1.2, "exposure": 1, "jitter": 0.1}.items()


def test_a_cfg_without_one_gets_its_versions_and_the_highest_rate_is_printed(train_cfg):
    printed, config = train_cfg("v1_local", "[net]\n", "recipe=darknet")
    assert "that of yolov1, since" in printed and "sgd at rates up to 0.005," in printed
    assert config["train"]["schedule"]["updates"] == 40_000 and config["augment"]["geometry"] == "crop"


def test_another_policy_is_refused_only_where_it_is_needed(train_cfg):
    poly = TRAINING.replace("policy=steps", "policy=poly")
    printed, config = train_cfg("v3_spp", poly, "recipe=darknet")
    assert config is None and "own.cfg, line 10" in printed and "not poly" in printed
    assert train_cfg("v3_spp", poly)[1]["train"]["optimizer"] == "muon"


def test_a_checkpoint_gets_its_versions(cli, shapes):
    assert cli("train", *small_run(shapes), "head=v2", "loss=v2", "train.steps=1", "output=first")[0] == 0
    status, printed = cli(
        "train", "weights=first/last.safetensors", f"data.root={shapes}", "recipe=darknet", "train.steps=1"
    )
    assert status == 0 and "that of yolov2" in printed
