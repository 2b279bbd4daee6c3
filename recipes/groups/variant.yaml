# One system of the recipe `variants`: label the examples of dev and test, and count wrong labels.

vars:
  model:
  dev: {help: examples}
  test:
  unit: {help: what has a label}
  labeller: {default: label-examples, help: "an op that takes `model` and `examples`"}

stages:
  label-dev: {op: $labeller, in: {model: $model, examples: $dev}}
  label-test: {op: $labeller, in: {model: $model, examples: $test}}
  score-dev: {op: score-labels, in: {examples: $dev, hyp: label-dev}, with: {unit: $unit}}
  score-test: {op: score-labels, in: {examples: $test, hyp: label-test}, with: {unit: $unit}}

outputs: {model: $model, dev: score-dev, test: score-test}
