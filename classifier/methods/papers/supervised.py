"""The survey's supervised methods on flow statistics and packet sizes."""

from flowtruth.classifier.inputs import TABLE
from flowtruth.classifier.inputs.papers import MOORE, ROUGHAN, SIZES_AND_GAPS
from flowtruth.classifier.inputs.sets import STATISTICS, SUBFLOWS, WILLIAMS
from flowtruth.classifier.methods import Estimator, Method, register


def knn() -> Estimator:
    """The three nearest neighbours (Roughan et al. 2004).

    The features are mean size, duration, bytes, packets and RMS size. We depart in standardising
    their logarithms, and in using single two-way flows, not daily aggregates by server.
    """
    from flowtruth.classifier.estimators.on_logs import Neighbours

    return Neighbours()


def lda() -> Estimator:
    """Linear discriminant analysis (Roughan et al. 2004). Features and departures are `knn`'s."""
    from flowtruth.classifier.estimators.on_logs import Linear

    return Linear()


def qda() -> Estimator:
    """Quadratic discriminant analysis (Roughan et al. 2004).

    Features and departures are `knn`'s. Covariances are shrunk a little, so that none is singular.
    """
    from flowtruth.classifier.estimators.on_logs import Quadratic

    return Quadratic()


def svm() -> Estimator:
    """A support vector machine, which Huang's slides list beside those of Roughan et al. 2004.

    Features and departures are `knn`'s. The RBF kernel with C = 100 is our choice. It learns from
    at most about 10,000 flows, and gives a verdict with no probability.
    """
    from flowtruth.classifier.estimators.on_logs import SupportVectors
    from flowtruth.classifier.estimators.sampling import OriginalRatio

    return OriginalRatio(SupportVectors())


def nbk_fcbf() -> Estimator:
    """Kernel naive Bayes on the features that FCBF keeps (Moore and Zuev 2005).

    From captures it reads the meter's `moore` set, and else what statistics the table has. We
    depart in leaving out the ports, and in keeping all that FCBF does, with no search for a count.
    """
    from flowtruth.classifier.estimators.bayes import KernelBayes

    return KernelBayes()


def bayes_nn() -> Estimator:
    """A Bayesian-trained network with one hidden layer (Auld, Moore and Gull 2007).

    Its features are those that `nbk-fcbf` chooses from. We depart in the means: 30 hidden units on
    standardised logarithms, and MacKay's evidence procedure with a Gaussian prior.
    """
    from flowtruth.classifier.estimators.bayes_nn import EvidenceNetwork

    return EvidenceNetwork()


def ga_tree() -> Estimator:
    """A tree with reduced-error pruning on genetically chosen features (Park et al. 2006).

    We depart in choosing among Williams's 22 features, which lack TCP's windows and flags. The
    search's settings are ours. `c45+genetic` and `nbk+genetic` are the paper's other two learners.
    """
    from flowtruth.classifier.estimators.rep_tree import ReducedErrorTree

    return ReducedErrorTree()


def subflows() -> Estimator:
    """C4.5 on 25-packet windows and their mirror images (Nguyen and Armitage 2006).

    We depart in training on every window of every class, not a few picked by hand for one game,
    and in counting only packets with payload. A flow's verdict is the mean over its windows. They
    cover a table's lists, or a capture's first 1,000 packets; live, it reads the latest 25.
    """
    from flowtruth.classifier.estimators.c45 import C45

    return C45()


def subflows_nb() -> Estimator:
    """`subflows` with Gaussian naive Bayes, the other learner of Nguyen and Armitage 2006.

    We depart as there, and in taking logarithms.
    """
    from flowtruth.classifier.estimators.on_logs import NormalBayes

    return NormalBayes()


def fingerprints() -> Estimator:
    """Densities of size and gap at each position, and an anomaly score (Crotti et al. 2007).

    It reads four packets, and answers `unknown` for a flow beyond every class's threshold. We
    depart in having one fingerprint for both directions, with signed payload sizes, in cells of
    8 bytes by a quarter of a decade.
    """
    from flowtruth.classifier.estimators.fingerprints import Fingerprints

    return Fingerprints()


_FIVE, _MANY = (*ROUGHAN, TABLE), (MOORE, *STATISTICS, TABLE)
_ROUGHAN = "Roughan et al. 2004", "2.5-12.6% error"
_WINDOWS = "Nguyen and Armitage 2006", "99% recall, 98% precision"
for make, summary, features, selector, (source, published) in (
    (subflows, "C4.5 on windows of 25 packets", SUBFLOWS, None, _WINDOWS),
    (subflows_nb, "Naive Bayes on windows of 25 packets", SUBFLOWS, None, _WINDOWS),
    (knn, "Nearest neighbours on five features", _FIVE, None, _ROUGHAN),
    (lda, "Linear discriminants on five features", _FIVE, None, _ROUGHAN),
    (qda, "Quadratic discriminants on five features", _FIVE, None, _ROUGHAN),
    (svm, "Support vectors on five features", _FIVE, None, ("Huang's slides", "")),
    (nbk_fcbf, "Kernel naive Bayes after FCBF", _MANY, "fcbf", ("Moore and Zuev 2005", "over 95%")),
    (
        bayes_nn,
        "Bayesian-trained neural network",
        _MANY,
        None,
        ("Auld et al. 2007", "99%; 95% eight months on"),
    ),
    (
        ga_tree,
        "Genetic selection, reduced-error pruning",
        (*WILLIAMS, TABLE),
        "genetic",
        ("Park et al. 2006", ""),
    ),
    (
        fingerprints,
        "Size and gap densities by position",
        (SIZES_AND_GAPS,),
        None,
        ("Crotti et al. 2007", "over 91%"),
    ),
):
    name = make.__name__.replace("_", "-")
    register(Method(name, summary, make, features, selector, source=source, published=published))
