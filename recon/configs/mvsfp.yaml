preset:
  summary: Our best from polarization images in room light
  rank: 3
  grows: true
  without_masks: {losses: {mask: null, background: {weight: 0.3}}}

start: stereo
rays: {count: 2048}
trainer: {max_steps: 1600}
components:
  exposure: {learn: true}
losses:
  azimuth: {weight: 0.03}
  # Angle maps come with no intensities.
  rgb: {weight: 3.0, optional: true}
  stokes: {weight: 0.02, intensity: 0, optional: true}
  mask: {weight: 3.0, learn_offset: true, least_trust: 0.01}
  eikonal: {weight: 0.2, free_points: 256}
  curvature: {weight: 0.03, radius: 2, first_radius: 6, scale: 0.3, points: 512}
