"""How sure the referee must stay, where the config does not say."""

import numpy as np
import torch

from gen_testing.images import Pixels
from gen_testing.probes.guided.objective import log_odds
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.referees.networks import Ensemble
from gen_testing.utils.precision import full_precision

# For each limit: the quantile of typical images that it follows, and its lowest and highest value.
_RULES = {"sure": (0.75, 3, 6), "real": (0.25, 1, 5), "clean": (0.25, -3, 2.5)}


@torch.no_grad()
@full_precision()
def with_limits(
    options: GuidedOptions, ensemble: Ensemble, typical: Pixels, labels: np.ndarray
) -> GuidedOptions:
    """A referee that is seldom sure, as one trained briefly is, would otherwise allow no find."""
    device, step = next(ensemble.parameters()).device, max(len(labels) // 256, 1)
    found = ensemble(torch.tensor(typical[::step], device=device).permute(0, 3, 1, 2) / 255)
    logits = {
        "sure": log_odds(found.classes, torch.tensor(labels[::step], device=device)).amin(dim=0),
        "real": found.real.mean(dim=0),
        "clean": found.clean.mean(dim=0),
    }
    limits = {
        name: round(logits[name].quantile(quantile).clamp(lowest, highest).item(), 1)
        for name, (quantile, lowest, highest) in _RULES.items()
        if getattr(options, name) is None
    }
    return options.model_copy(update=limits)
