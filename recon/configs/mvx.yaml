preset:
  summary: Our best from any mix of cues. It uses all that are present
  rank: 0.5
  grows: true
  chosen_for: [[normal, image], [normal, polar]]
  without_masks: {losses: {mask: null, background: {weight: 0.3}}}

start: stereo
rays: {count: 2048}
trainer: {max_steps: 1400}
components:
  exposure: {learn: true}
losses:
  near_field: {weight: 400.0, mirror: true, gloss_prior: 0.2, optional: true}
  normal: {weight: 4.0, facing: 0.5, learn_bias: true, agreement: 0.2, trusted_error: 0.08, optional: true}
  albedo: {weight: 0.5, optional: true}
  rgb: {weight: 3.0, optional: true}
  azimuth: {weight: 0.03, optional: true}
  stokes: {weight: 0.02, intensity: 0, optional: true}
  mask: {weight: 6.0, learn_offset: true, least_trust: 0.02, balance: true}
  eikonal: {weight: 0.6, free_points: 256}
  curvature: {weight: 0.03, radius: 2, first_radius: 6, scale: 0.3, points: 512}
