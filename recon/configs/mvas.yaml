preset:
  summary: "MVAS (Cao et al., CVPR 2023): angles alone, consistent across all views that see a point"
  rank: 25

losses:
  tangent: {weight: 5.0, perspective: false, points: 3072}
  mask: {weight: 5.0}
  eikonal: {weight: 1.0}
