preset:
  summary: "SuperNormal with EvalMVX's loss on depth integrated from the normal maps"
  rank: 11

rays: {count: 512, patches: true}
sampler: {samples: 12, least_band: 2.5}
renderer: {learn_blur: true}
losses:
  normal: {weight: 1.0, penalty: squared, normalise: false}
  mask: {weight: 1.0, measure: opacity}
  eikonal: {weight: 1.0}
  depth: {weight: 0.04, tolerance: 2, agreement: 0.3, schedule: [[0.55, 1], [0.75, 0]]}
