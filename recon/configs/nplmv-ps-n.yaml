preset:
  summary: NPLMV-PS from normal maps alone
  rank: 14

losses:
  normal: {weight: 1.0}
  mask: {weight: 1.0, measure: opacity}
  eikonal: {weight: 0.2}
  curvature: {weight: 0.002}
