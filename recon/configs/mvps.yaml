preset:
  summary: Our best from normal maps and masks
  rank: 1

start: stereo
losses:
  normal: {weight: 1.5, facing: 0.5, learn_bias: true}
  mask: {weight: 1.7, learn_offset: true}
  eikonal: {weight: 0.2}
