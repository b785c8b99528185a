"""How to locate. The library, the command line and HTTP all take their options from this one list."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from radiofix.errors import InputError
from radiofix.model.validation import convert

Method = Literal["auto", "nn", "knn", "wknn", "bayes", "kernel", "mao", "bhattacharyya"]
Metric = Literal["euclidean", "manhattan", "sorensen"]
Preset = Literal["liang2017", "modular"]
Split = Literal["auto", "trace", "position", "device", "date"]
Decibels = Annotated[float, Meta(ge=0.01, le=100)]
FLOOR_HEIGHT_M = 4.0  # for the 3-D error, since scans give a floor and no height

PRESETS: dict[str, dict[str, Any]] = {
    "liang2017": {"method": "bhattacharyya", "vote": True},
    "modular": {
        "method": "nn",
        "policy": "cascade",
        "reduction": "two-phase",
        "reference": "points",
        "metric": "euclidean",
        "unheard": "shared",
        "min_aps": 3,
    },
}

# The parameters that each method reads. One that is not set comes from cross-validation or its default.
_NEIGHBOURS = ("metric", "unheard", "fill_dbm", "reference", "grid_m", "min_aps")
PARAMETERS: dict[str, tuple[str, ...]] = {
    "auto": (),
    "nn": _NEIGHBOURS,
    "knn": ("k", *_NEIGHBOURS),
    "wknn": ("k", *_NEIGHBOURS),
    "bayes": ("sigma_floor_db", "grid_m", "min_aps"),
    "kernel": ("kernel_width_db", "fill_dbm", "grid_m", "min_aps"),
    "mao": ("sigma_floor_db", "grid_m", "min_aps"),
    "bhattacharyya": ("k", "sigma_floor_db", "penalty", "grid_m", "min_aps"),
}
ALL_PARAMETERS = tuple(dict.fromkeys(name for names in PARAMETERS.values() for name in names))
VOTE_PARAMETERS = ("alpha_db", "alpha_for", "beta", "votes_needed")


def _about(description: str) -> Meta:
    return Meta(description=description)


class Options(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Build these with `Options.of`, which checks them and applies the preset."""

    preset: Annotated[Preset | None, _about("A paper's whole system. Other options override its settings.")] = None
    method: Annotated[Method, _about("The estimator (default: auto).")] = "auto"
    always: Annotated[bool, _about("Give the best guess whenever any transmitter is known.")] = False
    burst: Annotated[bool, _about("Pool each trace into one query, and give one fix a trace.")] = False
    track: Annotated[bool, _about("Improve each fix with the earlier scans of its device and trace.")] = False
    smooth: Annotated[bool, _about("Improve each fix with the earlier and later scans of its trace.")] = False
    policy: Annotated[
        Literal["fuse", "cascade"], _about("Weigh all modules (default), or take the first that answers.")
    ] = "fuse"
    reduction: Annotated[
        Literal["lossless", "two-phase", "none"], _about("Which reference points are scored (default: lossless).")
    ] = "lossless"
    min_routers: Annotated[
        int, Meta(ge=1, le=100), _about("Give no Wi-Fi or BLE fix from fewer physical transmitters (default: 1).")
    ] = 1
    vote: Annotated[bool, _about("Leave out the transmitters that the three-step vote finds erroneous.")] = False

    alpha_db: Annotated[Decibels, _about("Vote: how near a point's mean must be (default: 2).")] = 2.0
    alpha_for: Annotated[
        tuple[tuple[str, Decibels], ...], _about("Vote: α for one transmitter, as ID=DB. Repeatable.")
    ] = ()
    beta: Annotated[
        int, Meta(ge=0, le=1_000_000), _about("Vote: two agree if they share more candidates (default: 0).")
    ] = 0
    votes_needed: Annotated[
        Annotated[int, Meta(ge=0, le=1_000_000)] | None,
        _about("Vote: n, the score to exceed (default: half the known transmitters, rounded up)."),
    ] = None

    k: Annotated[Annotated[int, Meta(ge=1, le=1000)] | None, _about("Neighbours to average.")] = None
    metric: Annotated[Metric | None, _about("Distance between fingerprints.")] = None
    unheard: Annotated[
        Literal["fill", "shared"] | None, _about("Fill in unheard transmitters (default), or use shared ones only.")
    ] = None
    fill_dbm: Annotated[
        Annotated[float, Meta(ge=-200, le=0)] | None,
        _about("Level of an unheard transmitter (default: 1 dB under the survey's weakest)."),
    ] = None
    reference: Annotated[
        Literal["scans", "points"] | None,
        _about("Compare with survey scans, or with their means (default: scans; points for bursts)."),
    ] = None
    grid_m: Annotated[
        Annotated[float, Meta(ge=0.01, le=10_000)] | None,
        _about("Grid on which scans are pooled into reference points (default: 1)."),
    ] = None
    min_aps: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None, _about("Leave out Wi-Fi reference points that hear fewer APs.")
    ] = None
    sigma_floor_db: Annotated[Decibels | None, _about("Smallest standard deviation believed.")] = None
    penalty: Annotated[
        Annotated[float, Meta(ge=0, le=1000)] | None, _about("Bhattacharyya: cost of an unshared transmitter.")
    ] = None
    kernel_width_db: Annotated[Decibels | None, _about("Kernel: width of the Gaussian.")] = None

    @property
    def tracked(self) -> bool:
        return self.track or self.smooth

    @property
    def untracked(self) -> Self:
        return msgspec.structs.replace(self, track=False, smooth=False)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Check the options, of which None means not set. Numbers and flags may be given as text."""
        given = {name: _builtin(value) for name, value in given.items() if value is not None}
        if "alpha_for" in given:
            given["alpha_for"] = _pairs(given["alpha_for"])
        options = convert(PRESETS.get(str(given.get("preset")), {}) | given, cls)
        if options.burst and options.tracked:
            raise InputError("burst gives one fix a trace, so there is nothing left to track or smooth")
        usable = PARAMETERS[options.method]
        for name in given:
            if name in ALL_PARAMETERS and name not in usable:
                raise InputError(f"method {options.method} has no parameter {name}")
            if name in VOTE_PARAMETERS and not options.vote:
                raise InputError(f"{name} is a setting of the vote, which is off")
        return options


def side_by_side(methods: Sequence[str], given: Mapping[str, Any]) -> dict[str, Options]:
    """Options for each method, by its name. A parameter goes to those that have it."""
    names = list(dict.fromkeys(each for name in methods for each in (PARAMETERS if name == "all" else [name])))
    if len(names) < 2:
        options = Options.of(**given, method=names[0] if names else None)
        return {options.method if names else options.preset or options.method: options}
    shared = {name for method in names for name in PARAMETERS.get(method, ())}
    candidates = {}
    for method in names:
        others = shared.difference(PARAMETERS.get(method, ()))
        candidates[method] = Options.of(**{name: given[name] for name in given if name not in others}, method=method)
    return candidates


def _builtin(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value  # a NumPy scalar, as a grid search passes


def _pairs(value: Any) -> list[Any]:
    items = value.items() if isinstance(value, dict) else value
    return [item.rsplit("=", 1) if isinstance(item, str) else item for item in items]


DEFAULTS = Options()
