"""Every method by its name. Whoever uses one asks it what it needs, and never tests the name."""

from radiofix.estimators.auto.estimator import AUTO
from radiofix.estimators.classic.bayes import BAYES
from radiofix.estimators.classic.bhattacharyya import BHATTACHARYYA
from radiofix.estimators.classic.estimator import Classic
from radiofix.estimators.classic.kernel import KERNEL
from radiofix.estimators.classic.mao import MAO
from radiofix.estimators.classic.neighbours import KNN, NN, WKNN
from radiofix.estimators.estimate import Method
from radiofix.model.options import Options

METHODS: dict[str, Method] = {
    "auto": AUTO,
    "nn": Classic(NN),
    "knn": Classic(KNN),
    "wknn": Classic(WKNN),
    "bayes": Classic(BAYES),
    "kernel": Classic(KERNEL),
    "mao": Classic(MAO),
    "bhattacharyya": Classic(BHATTACHARYYA),
}


def reads_survey(options: Options) -> bool:
    """Whether locating reads the survey's scans. It may then have to be fitted first, and sees no learnt pattern."""
    return METHODS[options.method].reads_survey or options.vote
