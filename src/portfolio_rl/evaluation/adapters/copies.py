"""Copy a user's wrappers, so that they can be stepped while the originals stay as they are.

Copies are made by cloudpickle. `deepcopy` would share a lambda with the original, and one such as
`lambda target: target - env.unwrapped.position` would then read the wrong environment.
"""

import gc
import io
import pickle
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import gymnasium as gym

# Wrappers that only watch. Copies leave them out, as they may write to a user's files.
RECORDERS = {
    *("Monitor", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
    *("PassiveEnvChecker", "OrderEnforcing"),
}
_REMEDY = "Pass as_policy an env= whose wrappers hold no open file, lock or connection."


def kind(part: object) -> str:
    """The name of its class, if that is one of Gymnasium's or Stable-Baselines3's own."""
    library = type(part).__module__.partition(".")[0]
    return type(part).__name__ if library in ("gymnasium", "stable_baselines3") else ""


def copier(env: gym.Wrapper) -> Callable[[gym.Env], gym.Env]:
    """A function that puts a copy of the wrappers of `env` around the market that it is given."""
    shared: list[object] = [env.unwrapped]  # what is not copied: the market, and then classes

    class Pickler(_WithoutRecorders):
        def persistent_id(self, part: object) -> int | None:
            if isinstance(part, type):
                shared.append(part)
                return len(shared) - 1
            return 0 if part is shared[0] else None

    pickled = _dump(Pickler, env)

    def copy_around(market: gym.Env) -> gym.Env:
        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> object:
                return shared[index] if index else market

        return Unpickler(io.BytesIO(pickled)).load()

    return copy_around


def load_from_worker(call: Callable[..., Sequence[Any]]) -> gym.Env:
    """A copy of the first environment of a vector whose environments are in other processes.

    `call(name, *arguments)` calls a method of the environments there, and lists the results.
    """
    description = call("__str__")[0]  # it names every wrapper, and the market
    if "TradingEnv" not in description:
        raise ValueError(
            f"{description} is in another process, and is not a TradingEnv that could be fetched "
            "from there. Pass as_policy an env= that is wrapped alike, in this process."
        )
    result = call("apply", _dump_in_worker, description)[0]
    if isinstance(result, Exception):
        raise result
    return pickle.loads(result)


def _dump_in_worker(market: gym.Env, description: str) -> bytes | Exception:
    """The market with its wrappers. An error is returned, as to raise it would end the worker.

    A worker sends results by plain pickle, which fails on RescaleAction and on any lambda, so it
    cannot simply be asked for them. And a market does not know what wraps it, hence the search.
    """
    try:
        everything = [each for each in gc.get_objects() if issubclass(type(each), gym.Env)]
        around = [env for env in everything if env.unwrapped is market]
        outermost = next(env for env in around if str(env) == description)
        return _dump(_WithoutRecorders, outermost)
    except Exception as error:
        return ValueError(str(error))


class _WithoutRecorders(cloudpickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        if kind(part) in RECORDERS:
            return _itself, (part.env,)
        if (
            isinstance(part, type)
            and part.__module__ == "__main__"
            and "<" not in part.__qualname__
        ):
            # By name, or loading it would overwrite the methods of the user's own class.
            return pkgutil.resolve_name, (f"__main__:{part.__qualname__}",)
        return super().reducer_override(part)


def _itself(env: gym.Env) -> gym.Env:
    return env


def _dump(pickler: type[_WithoutRecorders], env: gym.Env) -> bytes:
    file = io.BytesIO()
    try:
        pickler(file).dump(env)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(f"the wrappers of {env} cannot be copied: {error}. {_REMEDY}") from error
    return file.getvalue()
