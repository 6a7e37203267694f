"""A trained run, and its file: a zip of `run.json` and NumPy arrays (docs/stored-runs.md)."""

import dataclasses
import io
import json
import math
import os
import pkgutil
import secrets
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from portfolio_rl.problem.definition import Problem
from portfolio_rl.runs.settings_json import rebuild_learner, rebuild_problem, record

FORMAT = "portfolio-rl run"
VERSION = 1
_POLICY_KINDS = {
    "NeuralPolicy": "portfolio_rl.learners.networks.neural_policy:NeuralPolicy",
    "TablePolicy": "portfolio_rl.references.grid.table_policy:TablePolicy",
}
_MALFORMED = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_MISFILLED = (LookupError, AttributeError, TypeError, ValueError)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The final policy and the learning curve of one agent for each seed."""

    problem: Problem
    learner: Any
    seeds: tuple[int, ...]
    steps: int
    policies: list[Any]
    checkpoints: np.ndarray  # steps of data [checkpoint]
    rewards: np.ndarray  # on the curve paths [agent, checkpoint]
    pnls: np.ndarray
    extras: dict[str, np.ndarray]  # whatever else the learner keeps [agent, ...]
    cpu_seconds: float = math.nan  # for all agents; it never repeats, so it is not in the file

    def __repr__(self) -> str:
        learner = record(self.learner)["kind"]
        return f"Run({learner}, {len(self.seeds)} seeds, {self.steps:,} steps, {self.problem})"

    @property
    def curves(self) -> pd.DataFrame:
        """Reward and PnL during training: a row for each seed and checkpoint."""
        index = pd.MultiIndex.from_product([self.seeds, self.checkpoints], names=["seed", "step"])
        columns = {"reward": self.rewards.ravel(), "pnl": self.pnls.ravel()}
        return pd.DataFrame(columns, index).reset_index()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file at exactly `path`, whole or not at all. Equal runs give equal bytes."""
        kinds = sorted({type(policy).__name__ for policy in self.policies})
        if len(kinds) != 1 or kinds[0] not in _POLICY_KINDS:
            raise TypeError(f"saved policies must all be one of {list(_POLICY_KINDS)}, not {kinds}")
        header = {"format": FORMAT, "version": VERSION, "policy": kinds[0]}
        for name in ("problem", "learner", "seeds", "steps"):
            header[name] = record(getattr(self, name))
        arrays = {name: getattr(self, name) for name in ("checkpoints", "rewards", "pnls")}
        arrays |= {f"extras/{name}": array for name, array in self.extras.items()}
        for field in dataclasses.fields(self.policies[0]):
            values = [np.asarray(getattr(policy, field.name)) for policy in self.policies]
            if len({value.shape for value in values}) == 1:
                arrays[f"policy/{field.name}"] = np.stack(values)
            else:
                arrays |= {f"policy/{field.name}/{i}": value for i, value in enumerate(values)}
        write_atomically(Path(path), _pack(header, arrays))


def write_atomically(path: Path, content: bytes) -> None:
    """Readers, and a restart after any crash, see the old file or the new one, never a part."""
    draft = path.parent / f".{secrets.token_hex(8)}.draft"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _pack(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
    members = {"run.json": json.dumps(header, indent=1).encode()}
    for name in sorted(arrays):
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(arrays[name]), allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)  # dated 1980, not now
            info.create_system, info.external_attr = 3, 0o644 << 16  # as on Unix, everywhere
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def load(path: str | os.PathLike[str]) -> Run:
    """Read a file written by `Run.save`. It holds only data, so loading runs no code of its own."""
    content = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = json.loads(archive.read("run.json"))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] <= VERSION:
                return _unpack(header, archive)
    except _MALFORMED + _MISFILLED as error:
        raise ValueError(
            f"path must be a file written by Run.save: {path} is not a saved run, "
            f"or is damaged ({error})"
        ) from error
    raise ValueError(
        f"{path} comes from a newer portfolio-rl: its format has version {header['version']}, "
        f"and this library reads up to version {VERSION}"
    )


def _unpack(header: dict[str, Any], archive: zipfile.ZipFile) -> Run:
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name != "run.json"
    }
    fields: list[dict[str, Any]] = [{} for _ in header["seeds"]]
    extras = {}
    for name, array in arrays.items():
        match name.split("/"):
            case ["policy", field]:
                for own, value in zip(fields, array, strict=True):
                    own[field] = value if value.ndim else value.item()
            case ["policy", field, agent]:
                fields[int(agent)][field] = array
            case ["extras", *_]:
                extras[name.removeprefix("extras/")] = array
    for own in fields:
        for name in {"bound", "limit"} & own.keys():  # version 1 had one symmetric limit
            size = own.pop(name)
            own["limits"] = -size, size, math.inf
    policy = pkgutil.resolve_name(_POLICY_KINDS[header["policy"]])
    return Run(
        rebuild_problem(header["problem"]),
        rebuild_learner(header["learner"]),
        tuple(header["seeds"]),
        header["steps"],
        [policy(**own) for own in fields],
        arrays["checkpoints"],
        arrays["rewards"],
        arrays["pnls"],
        extras,
    )


def join(runs: Iterable[Run], seeds: tuple[int, ...]) -> Run:
    """One run of `seeds`, in that order, from runs of the same job that between them hold all."""
    where = {seed: (run, i) for run in runs for i, seed in enumerate(run.seeds)}
    agents = [where[seed] for seed in seeds]
    first = agents[0][0]
    return dataclasses.replace(
        first,
        seeds=seeds,
        policies=[run.policies[i] for run, i in agents],
        rewards=np.stack([run.rewards[i] for run, i in agents]),
        pnls=np.stack([run.pnls[i] for run, i in agents]),
        extras={k: np.stack([run.extras[k][i] for run, i in agents]) for k in first.extras},
        cpu_seconds=sum(run.cpu_seconds / len(run.seeds) for run, _ in agents),
    )
