"""Inference on factor graphs of any shape. `inference.FactorGraph` is the way in."""
