"""What a CT feature's name means, in a clinician's words."""

import re

from lungfeat.features.density_names import density_meaning

_IMAGES = {
    "original": "the scan",
    "wavelet-LLL": "the smoothed scan",
    "square": "the squared densities",
    "squareroot": "the densities' square roots",
    "logarithm": "the densities' logarithms",
    "exponential": "the densities' exponentials",
    "gradient": "the scan's edges",
}
_AXES = ("right-left", "front-back", "head-foot")  # of a wavelet band's letters
_THIRDS = (("front", "middle", "back"), ("right", "centre", "left"), ("lower", "middle", "upper"))

# For each class of radiomics, the first pattern that a feature's name matches gives its meaning.
_RADIOMICS = {
    "shape": {
        "Volume$": "Volume",
        "SurfaceArea": "Surface area",
        "SurfaceVolumeRatio|SphericalDisproportion": "Surface for a given volume",
        "Sphericity|Compactness": "Roundness",
        "Elongation": "Width beside length (high when not elongated)",
        "Flatness": "Depth beside length (high when not flat)",
        "Least": "Shortest extent",
        "Minor": "Second longest extent",
        "": "Longest extent",
    },
    "firstorder": {
        "10Percentile": "10th percentile of the values",
        "90Percentile": "90th percentile of the values",
        "Mean$|Median": "Typical value",
        "Minimum": "Lowest value",
        "Maximum": "Highest value",
        "Energy": "Sum of squared values, which grows with size,",
        "RootMeanSquared": "Typical distance of the values from zero",
        "Skewness": "Tail of high values",
        "Kurtosis": "Weight of extreme values",
        "Entropy": "Variety of values",
        "Uniformity": "Sameness of values",
        "": "Spread of values",
    },
    "glcm": {
        "Autocorrelation|Average$(?<!DifferenceAverage)": "Brightness of neighbouring voxels",
        "Contrast|Difference": "Contrast between neighbouring voxels",
        "^Id|InverseVariance": "Likeness of neighbouring voxels",
        "Imc1": "Independence of neighbouring voxels",
        "Correlation|Imc2|MCC": "How well a voxel predicts its neighbour",
        "Entropy": "Variety of neighbouring pairs of values",
        "JointEnergy|MaximumProbability": "Repetition of neighbouring pairs of values",
        "ClusterShade|ClusterProminence": "Clusters of extreme values",
        "": "Spread of values",
    },
    "ngtdm": {
        "Busyness": "Rapid change from voxel to voxel",
        "Coarseness": "Coarseness of texture",
        "Complexity": "Intricacy of texture",
        "Contrast": "Contrast between voxels and their surroundings",
        "Strength": "Boldness of texture",
    },
}
_GROUPS = {
    "glrlm": "runs of like voxels",
    "glszm": "patches of like voxels",
    "gldm": "clusters of like voxels",
}
_EMPHASES = {
    "Short": "short",
    "Long": "long",
    "Small": "small",
    "Large": "large",
    "Low": "dark",
    "High": "bright",
}
_OF_GROUPS = {
    "GrayLevelNonUniformity": "Dominance of a few values among",
    "GrayLevelVariance": "Spread of values among",
    "NonUniformity": "Dominance of a few sizes among",
    "Variance": "Spread of sizes among",
    "Entropy": "Variety of",
    "Percentage": "Number, for the volume, of",
}


def meaning(feature: str) -> str:
    """Such as "Spread of values in the smoothed scan". It is empty for a name that is not one of ours."""
    if match := re.search(
        r"(?:^|_)(original|[a-z]+(?:-[\w-]+?)?)_(shape|firstorder|gl\w+|ngtdm)_(\w+)$", feature
    ):
        image, family, name = match.groups()
        measure = _measure(family, name)
        words = f"{measure} of the region" if family == "shape" else f"{measure} in {_image(image)}"
        part = re.match(r"(right|left)(_upper|_middle|_lower)?(?=_)|[a-z]+_third|zone\d+", feature)
        return f"{words}: {part[0].replace('_', ' ')}" if part else words
    if match := re.fullmatch(r"cnn_(?:untrained_)?(\d+)_([012]{3})", feature):
        place = ", ".join(names[int(third)] for names, third in zip(_THIRDS, match[2], strict=True))
        return f"The encoder's pattern {int(match[1])}, in the {place} part"
    return density_meaning(feature)


def _measure(family: str, name: str) -> str:
    if family not in _GROUPS:
        return _first_match(_RADIOMICS.get(family, {}), name)
    if name.endswith("Emphasis"):
        qualities = ", ".join(word for part, word in _EMPHASES.items() if part in name)
        return f"Share of {qualities} {_GROUPS[family]}"
    return f"{_first_match(_OF_GROUPS, name)} {_GROUPS[family]}"


def _first_match(meanings: dict[str, str], name: str) -> str:
    return next((text for pattern, text in meanings.items() if re.search(pattern, name)), name)


def _image(name: str) -> str:
    if name in _IMAGES:
        return _IMAGES[name]
    if match := re.fullmatch(r"log-sigma-([\d-]+)-mm-3D", name):
        return f"structures at a scale of {float(match[1].replace('-', '.')):g} mm"
    if match := re.fullmatch(r"wavelet-([LH]{2,3})", name):
        axes = [axis for axis, band in zip(_AXES, match[1], strict=False) if band == "H"]
        return f"fine {' and '.join(axes)} detail" if axes else _IMAGES["wavelet-LLL"]
    return f"the {name} image"
