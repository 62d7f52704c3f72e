"""The loaders that suit a model and its settings."""

from yolofw.data.annotations import Annotations
from yolofw.data.augment_settings import AugmentSettings
from yolofw.data.cache import ImageCache
from yolofw.data.loader import Loader
from yolofw.errors import InputError
from yolofw.models import specs
from yolofw.models.shapes import size_step
from yolofw.runtime.ranks import Ranks
from yolofw.training import defaults, schedule
from yolofw.training.settings import TrainSettings


def check_pairing(spec: specs.ModelSpec, settings: TrainSettings, ranks: Ranks) -> None:
    if settings.multi_scale and not size_step(spec):
        raise InputError("train.multi_scale needs a network that takes any input size; a dense head takes only one.")
    if settings.sync_bn and ranks.world > 1 and ranks.device.type != "cuda":
        raise InputError("train.sync_bn needs CUDA devices: PyTorch has no synchronised batch norm for the CPU.")


def make_loader(
    spec: specs.ModelSpec,
    train: Annotations,
    settings: TrainSettings,
    augment: AugmentSettings,
    seed: int,
    ranks: Ranks,
) -> Loader:
    multiple = size_step(spec)
    largest = schedule.largest_size(spec.input_size, multiple) if settings.multi_scale and multiple else spec.input_size
    cache = ImageCache(train.ordinary(), largest, spec.resize, defaults.cache_bytes(settings, ranks))
    # What reorg moves where depends on the map's shape, so such a network must learn on the shape it will run on.
    tight = settings.tight_batches and not any(isinstance(layer, specs.Reorg) for layer in spec.layers)
    return Loader(
        cache,
        spec.resize,
        augment,
        settings.batch_size,
        seed=seed,
        workers=defaults.workers(settings, ranks),
        tight_step=multiple if tight and augment.geometry == "letterbox" else None,
        one_canvas=bool(settings.compile),
        pin=ranks.device.type == "cuda",
    )


def validation_images(spec: specs.ModelSpec, val: Annotations, loader: Loader) -> ImageCache:
    """With the part of the budget that the training images leave."""
    spare = loader.cache.bytes_left - loader.cache.bytes_for_all
    return ImageCache(val, spec.input_size, spec.resize, spare, exact=True)
