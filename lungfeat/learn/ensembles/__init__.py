"""The papers' classifiers and ensembles, as scikit-learn estimators."""

from lungfeat.learn.ensembles.convnet import ConvNet
from lungfeat.learn.ensembles.forests import ForestAdaBoost
from lungfeat.learn.ensembles.kernels import Calibrated, Neighbours, SwarmSVM
from lungfeat.learn.ensembles.stacking import AdaptiveStacking, FoldStacking, SoftVoting

__all__ = [
    "AdaptiveStacking",
    "Calibrated",
    "ConvNet",
    "FoldStacking",
    "ForestAdaBoost",
    "Neighbours",
    "SoftVoting",
    "SwarmSVM",
]
