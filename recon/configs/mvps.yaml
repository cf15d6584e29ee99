preset:
  summary: Our best from normal maps and masks
  rank: 1

losses:
  normal: {weight: 1.0}
  mask: {weight: 0.3}
  eikonal: {weight: 0.3}
