# micromamba create -f environment.yml && micromamba activate portfolio-rl
# The dependencies are listed in pyproject.toml. Make uses this environment while it is active.
name: portfolio-rl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13.0
  - make
  - pip
  - pip:
      - -e .[test]
