import numpy as np
import pytest

from tests.helpers import head_only_spec
from yolofw.errors import InputError
from yolofw.inference.views import SeveralViews
from yolofw.models import specs


class FindsWhatIsBright:
    spec, batch_size = head_only_spec([specs.Region()], [(4, 4)], (128, 128), 1, [(8, 8)]), 1

    def __call__(self, images, floor):
        rows, columns = np.nonzero(images[0, ..., 0] > 127)
        return [
            (
                np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], np.float32),
                np.ones((1, 1)),
            )
        ]


def test_every_view_finds_the_object_in_the_same_place():
    images = np.zeros((1, 128, 128, 3), np.uint8)
    images[0, 16:48, 8:32] = 255
    ((boxes, scores),) = SeveralViews(FindsWhatIsBright(), True, [0.5, 1, 1.5])(images, 0)
    np.testing.assert_allclose(boxes, [[8, 16, 32, 48]] * 6, atol=1e-4)
    assert scores.shape == (6, 1)


def test_scales_need_a_network_of_any_size():
    with pytest.raises(InputError, match="only the size"):
        SeveralViews(FindsWhatIsBright(), False, [1, 2], resizable=False)
