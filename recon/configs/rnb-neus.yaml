preset:
  summary: "RNb-NeuS (Brument et al., CVPR 2024): normal and albedo maps, relit as three images"
  rank: 12

losses:
  relit: {weight: 1.0}
  mask: {weight: 0.1, measure: opacity}
  eikonal: {weight: 0.1}
