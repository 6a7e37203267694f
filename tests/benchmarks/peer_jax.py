"""Print the CPU seconds per agent-episode of a fully compiled DDPG in JAX, 16 seeds under vmap.

The problem is the linear-cost one, replay is uniform and full, and compiling is not counted.
Arguments: the episodes to time, and the replay buffer's capacity.
"""

import sys
import time
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

AGENTS, BATCH, PERIOD, UPDATES_PER_EPISODE = 16, 512, 50, 100
EPISODES, CAPACITY = map(int, sys.argv[1:])


class Learnt(NamedTuple):
    weights: Any
    target: Any
    moments: Any


class Agent(NamedTuple):
    actor: Learnt
    critic: Learnt
    replay: Any  # [slot, (predictor, position, trade, reward, next predictor)]
    state: Any
    key: Any


def adam(rate):
    return optax.chain(optax.clip_by_global_norm(0.1), optax.adam(rate))


def new_network(key, inputs):
    sizes, weights = (inputs, 16, 16, 1), []
    for own, rows, columns in zip(jax.random.split(key, 3), sizes, sizes[1:], strict=False):
        matrix = jax.random.uniform(own, (rows, columns), minval=-1) / rows**0.5
        weights.append((matrix, jnp.zeros(columns)))
    return Learnt(weights, weights, adam(0).init(weights))


def new_agent(key):
    actor, critic, replay, key = jax.random.split(key, 4)
    rows = jax.random.uniform(replay, (CAPACITY, 5), minval=-1)
    return Agent(new_network(actor, 2), new_network(critic, 3), rows, jnp.zeros(2), key)


def forward(weights, x):
    (w1, b1), (w2, b2), (w3, b3) = weights
    return (jax.nn.relu(jax.nn.relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3)[..., 0]


def value(critic, actor, states):
    return forward(critic, jnp.column_stack([states, forward(actor, states)]))


def descend(network, loss, rate, tracking):
    change, moments = adam(rate).update(jax.grad(loss)(network.weights), network.moments)
    weights = optax.apply_updates(network.weights, change)
    return Learnt(weights, optax.incremental_update(weights, network.target, tracking), moments)


def market_step(actor, state, shocks):
    predictor, position = state
    held = jnp.clip(position + forward(actor, state) + shocks[0], -10, 10)
    reward = held * predictor - 4 * jnp.abs(held - position) - 0.3 * held**2
    following = 0.9 * predictor + 0.19**0.5 * shocks[1]
    row = jnp.stack([predictor, position, held - position, reward, following])
    return jnp.stack([following, held]), row


def update(agent, count):
    key, for_shocks, for_batch = jax.random.split(agent.key, 3)
    shocks = jax.random.normal(for_shocks, (PERIOD, 2))
    state, rows = jax.lax.scan(partial(market_step, agent.actor.weights), agent.state, shocks)
    replay = jax.lax.dynamic_update_slice(agent.replay, rows, (count * PERIOD % CAPACITY, 0))
    batch = replay[jax.random.randint(for_batch, (BATCH,), 0, CAPACITY)]
    following = jnp.stack([batch[:, 4], batch[:, 1] + batch[:, 2]], axis=1)
    wanted = batch[:, 3] + 0.99 * value(agent.critic.target, agent.actor.target, following)
    critic = descend(
        agent.critic, lambda w: jnp.mean((forward(w, batch[:, :3]) - wanted) ** 2), 1e-2, 0.1
    )
    actor = descend(
        agent.actor, lambda w: -value(critic.weights, w, batch[:, :2]).mean(), 1e-3, 0.3
    )
    return Agent(actor, critic, replay, state, key)


@partial(jax.jit, donate_argnums=0)  # so that the buffers are not copied
def train(agents):
    together = jax.vmap(update, (0, None))
    updates = EPISODES * UPDATES_PER_EPISODE
    return jax.lax.fori_loop(0, updates, lambda count, each: together(each, count), agents)


if __name__ == "__main__":
    agents = jax.jit(jax.vmap(new_agent))(jax.random.split(jax.random.key(0), AGENTS))
    agents = jax.block_until_ready(train(agents))
    start = time.process_time()
    jax.block_until_ready(train(agents))
    print((time.process_time() - start) / (AGENTS * EPISODES))
