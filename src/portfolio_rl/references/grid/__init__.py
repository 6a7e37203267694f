"""The optimum for one asset and one predictor, by dynamic programming on a grid."""
