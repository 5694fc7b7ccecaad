"""The options of `extract`, `segment` and `export`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from lungfeat.options.base import Option, OptionGroup
from lungfeat.options.scans import ComputeOptions, ReadingOptions

SegmenterOption = Annotated[
    str | os.PathLike[str] | None,
    Option(
        "resunet (the default), R231, R231CovidWeb, LTRCLobes, LTRCLobes_R231 or a weights file.",
        "NAME|FILE",
        cli_type=str,
    ),
]


@dataclass(frozen=True)
class FeatureOptions(OptionGroup):
    """None stands for what the run was made with or, for a new run, for the default."""

    heading = "What is measured (a rerun keeps what you leave out)"

    features: Annotated[
        str | Iterable[str] | None,
        Option("Which tables to make. By default radiomics,cnn,density.", "NAMES", cli_type=str),
    ] = None
    segmenter: SegmenterOption = None
    roi: Annotated[
        Sequence[int | str] | int | str,
        Option(
            "A region in place of the lungs: a label, a structure, a pattern such as 'GTV*', 'A + B', "
            "'ring(GTV, 5)', 'lungs - GTV', or lungs. Repeat it for several.",
            "REGION",
            cli_type=str,
        ),
    ] = ()
    regions: Annotated[
        str | Iterable[str] | None,
        Option(
            "Also give radiomics for parts of the lungs: any of lungs,sides,lobes,zones.",
            "NAMES",
            cli_type=str,
        ),
    ] = None
    match_kernel: Annotated[
        bool | None, Option("Smooth every scan to one reconstruction kernel before measuring it.")
    ] = None
    laa: Annotated[
        Sequence[int | str] | int | str,
        Option("A further threshold of low attenuation, beside -950, -910 and -856.", "HU", cli_type=str),
    ] = ()
    stability: Annotated[
        bool | None, Option("Give each feature's ICC under perturbation, from up to 20 of the scans.")
    ] = None
    encoder: Annotated[
        str | os.PathLike[str] | None,
        Option("med3d (the default), med3d-23, untrained or a checkpoint file.", "NAME|FILE", cli_type=str),
    ] = None
    encoder_box: Annotated[
        str | Sequence[int] | None,
        Option("The size that lungs are resized to. By default 280x400x600.", "AxBxC", cli_type=str),
    ] = None
    params: Annotated[
        str | os.PathLike[str] | Mapping[str, Any] | None,
        Option("A PyRadiomics parameter file (in Python, also its contents), or default.", "FILE", None, str),
    ] = None
    radiomics_engine: Annotated[str | None, Option("native (the default) or pyradiomics.", "NAME")] = None
    fill_outside: Annotated[
        float | None, Option("Fill outside the mask before the radiomics filters.", "HU")
    ] = None


@dataclass(frozen=True)
class ClusterOptions(OptionGroup):
    heading = ComputeOptions.heading

    scheduler: Annotated[str | None, Option("Run on this Dask cluster.", "ADDRESS")] = None
    shard: Annotated[str | None, Option("Do the I-th of N parts, counted from 1.", "I/N")] = None


@dataclass(frozen=True)
class ExtractOptions(OptionGroup):
    measuring: FeatureOptions = field(default_factory=FeatureOptions)
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    carry: Annotated[Sequence[str], Option("A column of the manifest to copy to cases.csv.", "COLUMN")] = ()
    csv: Annotated[bool, Option("Write the feature tables as CSV too.")] = False
    compute: ComputeOptions = field(default_factory=ComputeOptions)
    cluster: ClusterOptions = field(default_factory=ClusterOptions)


@dataclass(frozen=True)
class SegmentOptions(OptionGroup):
    segmenter: SegmenterOption = None
    save_scans: Annotated[
        bool, Option("Also write each scan as NIfTI on its mask's grid, for 3D Slicer.")
    ] = False
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    compute: ComputeOptions = field(default_factory=ComputeOptions)


@dataclass(frozen=True)
class ExportOptions(OptionGroup):
    features: Annotated[
        str | Iterable[str] | None, Option("Which tables to include. By default all.", "NAMES", cli_type=str)
    ] = None
    dates: Annotated[bool, Option("Include the scans' dates, also where they are part of an ID.")] = False
