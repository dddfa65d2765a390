"""The scenes that fine-tuning rehearses must keep up with the shipped models."""

import pytest

from edgecap.models.checkpoint import load_checkpoint
from edgecap.training.forgetting import measure_retention
from edgecap.weights import SHIPPED


@pytest.mark.parametrize("name", list(SHIPPED))
def test_each_shipped_model_has_scenes_that_were_made_with_it(name):
    """If not, run recipes/ordinary_scenes.py."""
    retention = measure_retention(load_checkpoint(SHIPPED[name]))
    assert (retention.model, retention.share) == (name, pytest.approx(1, abs=0.02))
