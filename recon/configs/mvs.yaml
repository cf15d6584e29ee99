preset:
  summary: Our best from photographs in room light
  rank: 4

start: stereo
rays: {count: 2048}
sampler: {samples: 6}
trainer: {max_steps: 800}
components:
  exposure: {learn: true}
losses:
  rgb: {weight: 3.0}
  mask: {weight: 1.0, learn_offset: true, least: 0.03, power: 3}
  eikonal: {weight: 0.2, free_points: 256}
  curvature: {weight: 0.005, first: 5, radius: 2, scale: 0.1, points: 512}
