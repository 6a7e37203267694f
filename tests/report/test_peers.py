import numpy as np
import pytest
import torch

from portfolio_rl.report import Peer

import train_peers
from project import Project


@pytest.mark.parametrize("learner", ["ppo", "sac"])
def test_a_stored_peer_trades_as_its_model_does(learner, tmp_path):
    model = train_peers.build(learner, noise=10, seed=7)
    with torch.no_grad():  # far from the start, so that some actions are squashed and some not
        for parameter in model.policy.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    train_peers.export(model, learner=learner).save(tmp_path / "peer.npz")
    peer = Peer.load(tmp_path / "peer.npz")

    states = np.random.default_rng(0).normal(0, 4, (500, 2)).astype(np.float32)
    actions, _ = model.predict(states, deterministic=True)
    to_trade = model.get_env().envs[0].action
    assert np.abs(actions).min() < 0.5 < 0.9 < np.abs(actions).max()
    assert peer(*states.T) == pytest.approx([to_trade(action)[0] for action in actions], abs=1e-4)
    assert peer.about["learner"] == learner


def test_a_stored_peer_is_not_trained_again_nor_passed_off_as_current(tmp_path, monkeypatch):
    monkeypatch.setitem(train_peers.STEPS, "sac", 64)
    path = train_peers.train_if_missing(tmp_path, "sac", 0, 7)
    monkeypatch.delattr(train_peers, "train")
    assert train_peers.train_if_missing(tmp_path, "sac", 0, 7) == path

    monkeypatch.setitem(train_peers.STEPS, "sac", 128)
    with pytest.raises(SystemExit, match="other settings: delete it"):
        train_peers.train_if_missing(tmp_path, "sac", 0, 7)
    assert Peer.load(path).about["steps"] == 64


def test_the_reports_peers_were_trained_with_todays_settings():
    peers = [Peer.load(path) for path in Project().report.glob("peers/*.npz")]
    assert len(peers) == 12
    assert all(train_peers.is_current(peer, peer.about["learner"]) for peer in peers)


def test_saving_writes_through_a_link_and_touches_no_other_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "target").write_text("old")
    (tmp_path / "peer.npz").symlink_to("target")
    (tmp_path / "peer.partial").write_text("mine")
    Peer([np.ones((3, 1))], {"seed": 5}).save("~/peer.npz")
    assert Peer.load("~/target").about == {"seed": 5}
    assert (tmp_path / "peer.partial").read_text() == "mine"


def test_a_file_that_is_no_peer_is_named(tmp_path):
    np.savez(tmp_path / "prices.npz", close=np.ones(3))
    with pytest.raises(ValueError, match=r"prices\.npz is not an agent"):
        Peer.load(tmp_path / "prices.npz")
