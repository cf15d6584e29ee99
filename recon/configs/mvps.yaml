preset:
  summary: Our best from normal maps and masks
  rank: 1
  grows: true

start: stereo
losses:
  normal: {weight: 1.5, facing: 0.5, learn_bias: true, agreement: 0.3}
  mask: {weight: 1.7, learn_offset: true}
  eikonal: {weight: 0.2}
