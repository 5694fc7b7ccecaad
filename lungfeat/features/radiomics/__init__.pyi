from .engine import radiomics_by_region as radiomics_by_region
from .engine import radiomics_features as radiomics_features
from .settings import RadiomicsSettings as RadiomicsSettings
