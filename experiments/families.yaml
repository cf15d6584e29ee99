# Our best from each kind of input. The captures need photographs, polarization, normals and LED images.
#   recon sweep experiments/families.yaml --data CAPTURES --out runs/families
methods: [mvs, mvsfp, mvps, near-field, mvx]
