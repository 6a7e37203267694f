from .evaluation import score as score
from .figures.policy import plot_policy as plot_policy
from .gym_env import TradingEnv as TradingEnv
from .gym_env import TradingVectorEnv as TradingVectorEnv
from .learners.ddpg import DDPG as DDPG
from .learners.fit_then_solve import FitThenSolve as FitThenSolve
from .learners.pathwise import Pathwise as Pathwise
from .learners.post_decision import PostDecision as PostDecision
from .penalties import Linear as Linear
from .penalties import Penalty as Penalty
from .penalties import Power as Power
from .penalties import Quadratic as Quadratic
from .policies import as_policy as as_policy
from .problem import LINEAR_COST as LINEAR_COST
from .problem import MAXPOS as MAXPOS
from .problem import QUADRATIC_COST as QUADRATIC_COST
from .problem import Problem as Problem
from .references.solver import Optimum as Optimum
from .references.solver import solve as solve
from .runs import Job as Job
from .runs import Run as Run
from .runs import Store as Store
from .runs import load as load
from .runs import train as train
from .runs import train_all as train_all
from .signals import AR1 as AR1

__version__: str
