"""Train jobs in parallel, and keep what is finished.

Start with `training`, which follows one call of `train`: `planning` splits a `jobs.Job` into
populations, `workers` trains them under a `progress` bar, and the `store` keeps the `run`.

A run's file holds `settings_json` and `policy_arrays`; `upgrades` reads its older versions. A job's
key rests on a `code_digest`, of the `code_outline` of each of the library's `sources` that it uses.
"""
