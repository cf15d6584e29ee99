preset:
  summary: Our best from LED images, with shadows, interreflection and a learned BRDF
  rank: 0
  grows: true

start: stereo
rays: {count: 2048}
trainer: {max_steps: 1400}
losses:
  near_field: {weight: 60.0, mirror: true, gloss_prior: 0.2}
  mask: {weight: 1.7, learn_offset: true, balance: true}
  eikonal: {weight: 0.2}
