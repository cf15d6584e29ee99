# The presets that need only normal maps.
#   recon sweep experiments/normals.yaml --data CAPTURES --out runs/normals
methods: [mvps, supernormal, supernormal-depth]
