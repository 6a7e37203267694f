import numpy as np
import pytest
import torch

from portfolio_rl.report.stored_peers import Peer

import train_peers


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


def test_a_stored_peer_is_not_trained_again(tmp_path, monkeypatch):
    monkeypatch.setitem(train_peers.STEPS, "sac", 64)
    path = train_peers.train_if_missing(tmp_path, "sac", 0, 7)
    monkeypatch.setitem(train_peers.STEPS, "sac", 128)
    assert train_peers.train_if_missing(tmp_path, "sac", 0, 7) == path
    assert Peer.load(path).about["steps"] == 64
