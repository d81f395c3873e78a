"""The offer stage, which only a bandit has: a row for each action that an event may be given."""

from streamlearn.pipeline.offer.offers import Offers
from streamlearn.pipeline.offer.stage import OfferStage, OfferState

__all__ = ["OfferStage", "OfferState", "Offers"]
