format: 1
method: mvps
seed: 0
start: stereo
init: null
backend: auto
data:
  format: null
  normals: normal
  views: null
  holdout: null
rays:
  count: 512
  patches: false
  margin: 4
field:
  type: hash_grid
  levels: 3
  coarsest: 12
  finest_cell: 1.3
  log2_rows: 10
  width: 16
  first_levels: 5
  all_levels_at: 0.1
  falloff: 0.5
sampler:
  type: whole_ray
  samples: 12
  search: 48
  refine: 16
renderer:
  first_blur: 0.006
  last_blur: 0.3
  learn_blur: false
losses:
  normal:
    type: normal
    weight: 1.5
    schedule: null
    optional: false
    penalty: robust
    scale: 0.15
    normalise: true
    facing: 0.5
    learn_bias: true
    agreement: 0.3
  mask:
    type: mask
    weight: 1.7
    schedule: null
    optional: false
    measure: distance
    margin: 0.3
    learn_offset: true
  eikonal:
    type: eikonal
    weight: 0.2
    schedule: null
    optional: false
    free_points: 512
components: {}
optimizer:
  grid_rate: 0.005
  network_rate: 0.002
  warm_up: 0.02
  last_share: 0.01
trainer:
  max_steps: 150
  accelerator: cpu
  cuda_graph: true
  logger: csv
  log_every: 25
  checkpoint_every: null
mesh:
  cell: 1.0
  resolution: 40
