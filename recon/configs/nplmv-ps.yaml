preset:
  summary: "NPLMV-PS (Logothetis et al.): normal maps, and LED images with cast shadows"
  rank: 13

rays: {count: 2048}
components:
  lights: {learn_intensity: false}
losses:
  normal: {weight: 1.0, schedule: [[0.2, 1], [0.6, 0.1]]}
  near_field: {weight: 60.0, bounces: 0}
  mask: {weight: 1.0, measure: opacity}
  eikonal: {weight: 0.2}
  curvature: {weight: 0.002}
