# What each part of near-field gives, at about a third of its steps. For wrong lights, add a capture from miscalibrate.py.
#   recon sweep experiments/near-field.yaml --data CAPTURES --out runs/near-field
overrides: {trainer.max_steps: 500}
methods:
  - near-field
  - {name: no shadows, method: near-field, baseline: near-field, overrides: {losses.near_field.shadows: 0}}
  - {name: no interreflection, method: near-field, baseline: near-field, overrides: {losses.near_field.bounces: 0}}
  - {name: Lambertian, method: near-field, baseline: near-field, overrides: {losses.near_field.specular: false}}
