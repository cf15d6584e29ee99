preset:
  summary: NPLMV-PS from LED images alone
  rank: 15

rays: {count: 2048}
components:
  lights: {learn_intensity: false}
losses:
  near_field: {weight: 60.0, bounces: 0}
  mask: {weight: 1.0, measure: opacity}
  eikonal: {weight: 0.2}
  curvature: {weight: 0.002}
