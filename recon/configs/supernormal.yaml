preset:
  summary: "SuperNormal (Cao and Taketomi, CVPR 2024): normal maps, by patches and directional finite differences"
  rank: 2

rays: {count: 512, patches: true}
renderer: {learn_blur: true}
losses:
  normal: {weight: 1.0, penalty: squared}
  mask: {weight: 1.0, measure: opacity}
  eikonal: {weight: 1.0}
