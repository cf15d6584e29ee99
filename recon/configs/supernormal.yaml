preset:
  summary: "SuperNormal (Cao and Taketomi, CVPR 2024): normal maps, by patches and directional finite differences"
  rank: 10

rays: {count: 512, patches: true}
sampler: {samples: 12, least_band: 2.5}
renderer: {learn_blur: true}
losses:
  normal: {weight: 1.0, penalty: squared, normalise: false}
  mask: {weight: 1.0, measure: opacity}
  eikonal: {weight: 1.0}
