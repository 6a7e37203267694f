import dataclasses
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import portfolio_rl as prl
from portfolio_rl.runs.settings_json import Recorded, record

DATA = Path(__file__).parents[1] / "data"
SMALL = {"paths": 8, "steps": 200}
STATES = np.array([-1.5, 0.3, 2.0]), np.array([1.0, 0.0, -0.5])


@pytest.fixture(scope="module")
def run():
    return prl.train(prl.MAXPOS, prl.DDPG(pretraining=200), [5, 2], steps=500, progress=False)


def rewrite(path, edit):
    """Change a saved run's header, as another version of the library might have written it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    edit(header := json.loads(members["run.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"run.json": json.dumps(header)}).items():
            archive.writestr(name, content)
    return header


def test_a_run_comes_back_whole_and_saves_to_the_same_bytes(run, tmp_path):
    run.save(path := tmp_path / "no_suffix")
    loaded = prl.load(str(path))
    assert (loaded.problem, loaded.learner, loaded.seeds) == (run.problem, run.learner, (5, 2))
    assert loaded.curves.equals(run.curves)
    assert prl.score(loaded.problem, loaded, **SMALL).equals(prl.score(run.problem, run, **SMALL))
    loaded.save(again := tmp_path / "again")
    assert again.read_bytes() == path.read_bytes()
    assert np.load(path, allow_pickle=False)["policy/first"].shape == (2, 3, 16)


def test_tables_of_unequal_sizes_share_a_file(run, tmp_path):
    tables = [prl.solve(problem).policy for problem in (prl.MAXPOS, prl.LINEAR_COST)]
    assert tables[0].marginal_values.shape != tables[1].marginal_values.shape
    dataclasses.replace(run, policies=tables).save(tmp_path / "run")
    for loaded, table in zip(prl.load(tmp_path / "run").policies, tables, strict=True):
        assert np.array_equal(loaded(*STATES), table(*STATES))


@pytest.mark.parametrize(
    "edit",
    [
        lambda learner: learner["settings"].pop("discount"),
        lambda learner: learner["settings"].update(since_removed=[1, 2]),
        lambda learner: learner["settings"].update(discount=7),
        lambda learner: learner["settings"]["replay"].update(kind="SinceRenamed"),
        lambda learner: learner.update(module="portfolio_rl.learners.since_moved"),
        lambda learner: learner.update(module="my_own_learners"),
    ],
)
def test_settings_stay_as_recorded_when_the_learner_has_changed(run, tmp_path, edit):
    run.save(path := tmp_path / "run")
    header = rewrite(path, lambda header: edit(header["learner"]))
    prl.load(path).save(path)
    loaded = prl.load(path)
    assert isinstance(loaded.learner, Recorded)
    assert (record(loaded.learner), loaded.learner.batch) == (header["learner"], 512)
    assert np.array_equal(loaded.policies[1](*STATES), run.policies[1](*STATES))
    with pytest.raises(TypeError, match="saved DDPG is only a record"):
        prl.train(loaded.problem, loaded.learner)


def test_a_users_penalty_keeps_only_its_name_and_says_so(run, tmp_path):
    cost = prl.Linear(3) + prl.Penalty(lambda trade: abs(trade), "fee")
    problem = dataclasses.replace(run.problem, cost=cost)
    dataclasses.replace(run, problem=problem).save(tmp_path / "run")
    loaded = prl.load(tmp_path / "run")
    assert repr(loaded.problem) == repr(problem)
    with pytest.raises(ValueError, match=r"only the name of Penalty\(fee\)"):
        prl.score(loaded.problem, loaded)
    assert len(prl.score(problem, loaded, **SMALL)) == 2


def test_other_files_and_newer_versions_are_refused(run, tmp_path):
    path = tmp_path / "file.npz"
    for content in (b"", b"seed,score\n", pickle.dumps({"version": 1})):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"file\.npz is not a saved run"):
            prl.load(path)
    np.savez(path, weights=np.zeros(3))
    with pytest.raises(ValueError, match="not a saved run"):
        prl.load(path)
    run.save(path)
    rewrite(path, lambda header: header.update(version=2))
    with pytest.raises(ValueError, match=r"newer .* version 2, .* up to version 1"):
        prl.load(path)


def test_a_changed_byte_is_refused_or_harmless(run, tmp_path):
    run.save(path := tmp_path / "run")
    sound, refused = path.read_bytes(), 0
    places = range(0, len(sound), 29)
    for place in places:
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 0x11]) + sound[place + 1 :])
        try:
            loaded = prl.load(path)
        except ValueError:
            refused += 1
        else:
            loaded.save(path)
            assert path.read_bytes() == sound
    assert refused > 0.8 * len(places)


@pytest.mark.parametrize(
    ("name", "trades"),
    [
        ("neural_v1.npz", [[-3.45929, 0.0, 3.5], [-3.24949, 0.0, 3.5]]),
        ("table_v1.npz", [[-3.0, 0.0, 2.5], [-3.0, 0.0, 2.5]]),
    ],
)
def test_files_of_version_1_still_load_and_trade_as_they_did(name, trades):
    """Never regenerate these files: they stand for the ones that users have saved."""
    run = prl.load(DATA / name)
    assert (run.seeds, run.steps, run.problem.signal.rho) == ((4, 1), 30_000, 0.9)
    found = np.array([policy(*STATES) for policy in run.policies])
    assert found == pytest.approx(np.array(trades), abs=1e-4)
    assert (prl.score(run.problem, run, **SMALL).score > 0.95).all()
