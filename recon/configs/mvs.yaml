preset:
  summary: Our best from photographs in room light
  rank: 4
  grows: true
  without_masks: {losses: {mask: null, background: {weight: 0.2}}}

start: stereo
rays: {count: 2048}
trainer: {max_steps: 1600}
components:
  exposure: {learn: true}
losses:
  rgb: {weight: 3.0}
  mask: {weight: 2.0, learn_offset: true, least_trust: 0.015}
  eikonal: {weight: 0.2, free_points: 256}
  curvature: {weight: 0.03, radius: 2, first_radius: 6, scale: 0.3, points: 512}
